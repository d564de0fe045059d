"""Callbacks: their hooks, and choosing them. They see a ``Run``, so they lie above it."""
