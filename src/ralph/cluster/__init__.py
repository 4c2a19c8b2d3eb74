"""Attempts on other machines. Temporal queues and redelivers them; code travels through a git remote."""
