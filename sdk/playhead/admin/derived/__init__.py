"""Derived recordings: those that Playhead made from another, and that never happened as such."""
