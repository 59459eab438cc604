from django.urls import path

from store.chat import views

urlpatterns = [
    path("health", views.health),
    path("login", views.sign_in),
    path("threads/<slug:thread>/messages", views.send_message),
]
