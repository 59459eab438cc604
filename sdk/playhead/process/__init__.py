"""Records or replays a command in a child process.

In the parent, start at `record_command` or `replay_command`. Both use `launch`, and exchange files
with the child through `runtime/ipc.py`. In the child, `startup/sitecustomize.py` calls `attach` or
`attach_replay`. `pool` runs many replays at once, using `supervisor`, `fork_server` and `preload`.
"""
