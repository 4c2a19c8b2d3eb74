"""Starting, watching and ending processes. The only code that handles signals."""
