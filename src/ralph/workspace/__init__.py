"""Git and the work tree: telling a task's changes from the user's, saving them, and committing them."""
