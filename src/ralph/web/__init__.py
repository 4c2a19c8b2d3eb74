"""The dashboard. The server renders every page from the history; a script keeps the open one up to date."""
