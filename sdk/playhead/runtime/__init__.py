"""Wires the layers together: settings, hooks, `init()` and `replay()`."""
