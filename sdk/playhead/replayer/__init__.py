"""Serves a recording to the calls that cross the boundary."""
