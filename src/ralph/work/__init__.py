"""What to do next: an objective, or a backlog of tasks."""
