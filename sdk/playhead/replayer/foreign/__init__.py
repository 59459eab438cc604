"""Spans of other instrumentation: read as a recording, and served as stubs."""
