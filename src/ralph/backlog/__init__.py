"""Lists of tasks: the protocol, one module for each file format, and the guarding of those files."""
