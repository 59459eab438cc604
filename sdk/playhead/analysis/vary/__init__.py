"""Measures where variation comes from, by freeing one layer of a replay at a time."""
