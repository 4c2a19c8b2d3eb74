"""Calling an agent: which one, within what budget and time limits, and when to wait for its provider."""
