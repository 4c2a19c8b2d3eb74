"""Ralph's SQLite database: the journal of every run, memory, and the state that outlives a run."""
