"""Rounds, attempts, retries, budgets and waits: the one engine behind every mode."""
