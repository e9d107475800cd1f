"""The version, in a file that setup.py can read without importing the package."""

__version__ = "0.2.0"
FORMAT_VERSION = 2
"""Of checkpoints and sweeps."""
