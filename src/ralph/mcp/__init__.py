"""Ralph as a tool for chat agents. The MCP SDK is slow to import, so only `server` imports it."""
