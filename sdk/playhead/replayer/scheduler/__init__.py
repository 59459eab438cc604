"""Keeps the events of threads and tasks in their recorded order, so that races end the same way.

`slots` lists the recorded events, and `schedule` decides which may happen next. `waits` blocks a
thread or suspends ("parks") a task until then; its `Pacer` is the entry point. `timers` does the
same for sleeps, timeouts and thread jobs (functions run in another thread). `abort` frees the
threads and tasks of a replay that has failed.
"""
