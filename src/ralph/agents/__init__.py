"""One small file per agent program: its command line, and its output as events."""
