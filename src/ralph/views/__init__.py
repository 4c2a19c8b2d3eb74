"""What the journal means: a run's progress, its timeline, its failures, and what needs the user."""
