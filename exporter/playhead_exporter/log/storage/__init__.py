"""Keeps a log in SQLite databases, safely from inside the user's process.

Read `store` (the tables) first, then `append`, `proofs` and `queries`. For concurrency, read
`connections`, `folder_lock` and `lock`. Each of the other files serves one special case.
"""
