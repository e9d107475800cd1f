"""What trying an environment before a run reveals about it."""
