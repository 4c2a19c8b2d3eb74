"""Tests that run the real agent programs against a scripted model."""
