"""The master, the workers and the supervision of their processes."""
