"""Helpers for text, files, paths and secrets, which know nothing of runs."""
