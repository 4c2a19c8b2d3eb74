"""The sandbox's closed network: a command has only its own loopback, and a proxy outside decides what it may reach."""
