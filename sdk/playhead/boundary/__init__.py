"""The one seam between a program and whatever records or replays it."""
