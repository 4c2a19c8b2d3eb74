"""Forwards to `ralph.publish.send_to_urls`. A run that began before an upgrade starts it under this name."""

from ralph.publish.send_to_urls import main

if __name__ == "__main__":
    main()
