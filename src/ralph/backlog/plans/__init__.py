"""The plans that other tools write, one file for each, and what those that number their steps share."""
