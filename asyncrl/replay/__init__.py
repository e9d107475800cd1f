"""BatchSource replay, in NumPy alone."""
