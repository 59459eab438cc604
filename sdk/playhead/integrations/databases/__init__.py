"""Hooks on database drivers, which record each statement as a `db` node and serve it in a replay.

The real driver always builds the program's cursors, rows and errors. A hook sits below that, where
a statement leaves the process and its raw result comes back. Start with `queries.py` and
`scopes.py`, which all drivers share.

To add a driver, write a module with `install(patches, module)`, give it a row in
`runtime/hook_table.py`, and list it in `docs/reference/databases.md`.
"""
