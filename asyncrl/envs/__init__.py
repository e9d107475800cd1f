"""Environments: names, spaces, and batches with one meaning of an episode's end."""
