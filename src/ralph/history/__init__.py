"""The SQLite journal of every run, and the queries on it."""
