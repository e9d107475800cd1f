"""The commands: argument parsing and display."""
