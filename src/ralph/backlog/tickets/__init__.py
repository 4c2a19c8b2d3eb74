"""Tickets: Markdown files with front matter in `.tickets/`, shared with the `tk` tracker."""
