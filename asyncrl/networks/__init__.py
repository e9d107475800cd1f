"""Keras torsos and heads, and the local graph that runs them."""
