"""The master, which restores, watches, records and stops a run."""
