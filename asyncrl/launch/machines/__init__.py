"""The ways to launch a run on several machines."""
