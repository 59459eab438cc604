"""Child programs as `process` nodes: `subprocess`, `os.system`, asyncio, anyio and uvloop.

Read `hooks.py` first: all of them come down to one method of `Popen`. `commands.py` says what the
call is. A child that really runs has a `Relay` on its streams, which reports them to the node. For
a stubbed one nothing starts, and a `Player` acts its part on the same pipes. `system_queries.py`
has the children that are no part of what a program does.
"""
