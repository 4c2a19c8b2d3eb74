"""Ralph as a tool for chat agents. The SDK is slow to import, so only `server` does."""
