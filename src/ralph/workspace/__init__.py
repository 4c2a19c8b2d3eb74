"""The work tree and git: whose changes are whose, saving them, and committing."""
