"""Telling people about a run: its report, notifications and pull requests."""
