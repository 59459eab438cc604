"""Readers for the span conventions of other tracers, such as OpenInference and Langfuse.

To add one, write a module with a `Convention` (see `convention`; `pydantic_ai` is a short example)
and list it in `table`. `span` reads attributes, and `messages` normalizes messages, tools and
parameters. Every other module is one convention.
"""
