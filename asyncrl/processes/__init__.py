"""Child processes, signals and restarts."""
