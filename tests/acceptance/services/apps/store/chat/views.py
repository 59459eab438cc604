import json

from django.contrib.auth import authenticate, login
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.http import JsonResponse
from django.views.decorators.csrf import ensure_csrf_cookie
from django.views.decorators.http import require_POST

from store.chat import assistant
from store.chat.models import Conversation


@ensure_csrf_cookie
def health(request):
    return JsonResponse({"ok": User.objects.exists()})


@require_POST
def sign_in(request):
    user = authenticate(username=request.POST["username"], password=request.POST["password"])
    if user is None:
        return JsonResponse({"error": "Wrong user name or password"}, status=401)
    login(request, user)
    return JsonResponse({})


@require_POST
@login_required
def send_message(request, thread):
    conversation, _ = Conversation.objects.get_or_create(slug=thread, owner=request.user)
    reply = assistant.answer(conversation, json.loads(request.body)["message"])
    conversation.save()
    return JsonResponse({"answer": reply, "greeting": f"Goodbye, {request.user.get_full_name()}"})
