"""`ralph watch`: turning a tracker's labelled issues into runs, and their work into pull requests."""
