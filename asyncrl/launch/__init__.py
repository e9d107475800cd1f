"""Checking a request, choosing how it is launched, and starting it."""
