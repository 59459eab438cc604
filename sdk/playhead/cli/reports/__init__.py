"""Formats the longer outputs of commands as text or JSON. Each module can be read alone."""
