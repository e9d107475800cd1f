"""Experience replay, in NumPy alone."""
