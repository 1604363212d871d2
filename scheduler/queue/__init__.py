"""Celery: the app, its publisher and consumers, and the in-memory transport."""
