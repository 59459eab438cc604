"""Turns the calls that cross the boundary into nodes, and nodes into spans."""
