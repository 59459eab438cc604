"""Hooks on redis-py, sync and asyncio. A command, a script call or a pipeline is one `db` node.

A node spans all that the client does for it, so handshakes, health checks, retries and the loading
of scripts are never compared. `hooks` has the patches, `exchange` records or serves one node, and
`stored`, `binary` and `pickles` make arguments and replies readable.
"""
