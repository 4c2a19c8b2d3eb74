"""The sample project of `ralph demo`, and the scripted agent that works on it."""
