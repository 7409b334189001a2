"""The Redis server itself: its address, requirements, error replies and log."""
