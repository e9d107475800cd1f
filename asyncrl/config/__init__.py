"""Typed settings, presets, files and overrides. Nothing here imports TensorFlow."""
