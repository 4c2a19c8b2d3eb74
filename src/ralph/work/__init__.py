"""What to do next, and what to tell the agent: for an objective, for a backlog, or to write a PRD."""
