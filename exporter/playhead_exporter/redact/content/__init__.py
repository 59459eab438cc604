"""Applies the detectors to each kind of content, and keeps that content valid in its format.

Read `scanner` first, then `json_data`, `json_text`, `streams` and `fields`. `http`, `commands` and
`binary` are built on those.
"""
