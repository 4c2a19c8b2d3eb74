"""The one loop behind every mode: it schedules tasks, has them attempted and verified, and lands them."""
