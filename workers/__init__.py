"""The worker: a supervisor, and the Celery processes that run its tasks."""
