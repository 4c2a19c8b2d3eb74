"""Deciding whether work is done: checks, the tamper guard and review."""
