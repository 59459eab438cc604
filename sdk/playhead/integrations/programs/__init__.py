"""Records and replays child processes: `subprocess`, `os.system`, asyncio, anyio and uvloop.

Read `hooks` first: all of these go through one method of `Popen`. `commands` describes the call,
which becomes a `process` node. For a child that really runs, a `relay` copies its streams and
reports them to the node. For a stubbed child nothing starts, and a `player` writes the recorded
output to the same pipes. `system_queries` covers the children that are not nodes.
"""
