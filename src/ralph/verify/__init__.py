"""Deciding whether work is done: finding and running checks, the original tests, review and the tamper guard."""
