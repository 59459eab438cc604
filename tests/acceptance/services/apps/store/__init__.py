"""A shop's assistant on Django and Celery."""

from store.celery import app as celery_app

__all__ = ["celery_app"]
