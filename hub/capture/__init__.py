"""Turns what users hand to hub into plain data, without importing any framework."""
