"""Telling people about a run: the report, notifications and pull requests."""
