"""Converts between nodes and OpenTelemetry spans.

Start with `codec`, which defines the span that the log stores. `export_filter` prepares one for a
backend, with the attributes of `genai_content`, and `sdk_spans` makes the SDK's span objects.
"""
