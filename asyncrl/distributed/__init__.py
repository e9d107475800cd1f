"""Servers and the parameter store: the only code that knows there is a network."""
