"""Reads runs out of backends: to import them, and to verify what was delivered."""
