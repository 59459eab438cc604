"""The hooks on asyncpg. Start with `statements.py`, which runs one statement as a node.

A node covers all that the driver does for a statement, preparing it and looking up its types
included, and holds all that a replay needs. So the state of the driver's caches does not matter.

- `hooks.py` finds the statements, and `sqlalchemy.py` deals with that library's own cache of them.
- `connections.py` hooks connecting and pools. In a replay it makes those of `stand_in.py`.
- `failures.py` has the steps that are nodes only if they fail, such as connecting.
- `session.py` holds what is known of one connection, and `server_link.py` lets it go live.
- `parameters.py`, `answers.py` and `types.py` convert to the stored form and back.
"""
