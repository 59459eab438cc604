"""Readers for the span conventions of other tracers, such as OpenInference and Langfuse.

To add one, write a module with a `Convention` (see `convention`; `pydantic_ai` is a short example)
and list it in `table`. `span` reads attributes, `messages` normalizes messages and tools, and
`failures` extracts errors. Every other module is one convention.
"""
