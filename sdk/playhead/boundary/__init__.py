"""Where a program's calls are handed to whatever is recording or replaying it.

Read `scope.py` (the interface that the recorder and the replayer implement), `seam.py` (how one
call goes through it) and `decorators.py` (its simplest caller), then `waits.py` and
`generators.py`. Hooks are built with `patches.py`. Those on the standard library are in
`concurrency/`, `entropy/` and `system/`.
"""
