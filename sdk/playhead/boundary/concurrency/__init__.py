"""Hooks that follow a run into other threads, tasks and processes, and track their order.

`runtime/hook_table.py` calls the `install*` functions. Read `threads.py`, `tasks.py` and
`processes.py` for how the scope travels, then `timers.py`, `queues.py` and `futures.py`.
"""
