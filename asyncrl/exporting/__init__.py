"""Policies that run without asyncrl: Keras, SavedModel and ONNX."""
