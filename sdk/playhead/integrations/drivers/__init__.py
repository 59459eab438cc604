"""Guards for native drivers, whose network and file access Python's own hooks cannot see.

Their calls are not recorded: a recording warns of them, and a replay refuses them. A driver that
uses Python's sockets needs nothing here. To add a native one:

1. List its calls as `GuardedCalls` rows in `table`. Each row has a function that returns the hosts
   or files that the call uses. These functions are in `servers`, `files` and `duckdb`, and
   return the `Host` and `File` of `targets`.
2. Add its module to `DRIVERS` in `runtime/hook_table.py`.
3. List it in `docs/reference/isolation.md`, and test it in `tests/integrations/drivers/`. The
   test is skipped unless the driver is among the test dependencies in `pyproject.toml`.

`grpc` is separate, because tracers also use it to upload spans.
"""
