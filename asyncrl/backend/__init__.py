"""Importing TensorFlow quietly and calling it cheaply."""
