"""Reading what a project's CI runs, to offer it as checks. Nothing here runs a command."""
