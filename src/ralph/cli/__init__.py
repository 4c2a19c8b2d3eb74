"""The command line: it calls the engine, reads the journal, and prints."""
