"""The log's data formats and cryptography. Nothing here does I/O.

Read `entries`, `merkle` and `notes` first, then `index`, `compression` and `endings`.
"""
