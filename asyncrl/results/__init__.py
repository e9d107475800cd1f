"""From run directories to curves, pictures and tables. Nothing here imports TensorFlow."""
