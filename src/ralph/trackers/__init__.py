"""Issue trackers, with the pull requests and commit statuses of their repositories."""
