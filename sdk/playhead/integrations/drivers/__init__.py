"""Guards for native drivers, whose network and file access Python's own hooks cannot see.

Their calls are not recorded: a recording warns of them, and a replay refuses them. To add a driver,
start at `table`, which lists each driver's calls as `Exit` rows (see `exits`). A row names a
function that finds the call's `targets`; those are in `servers`, `files` and `duckdb`. `grpc` is
separate, because tracers also use it to upload spans.
"""
