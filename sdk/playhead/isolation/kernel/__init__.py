"""On Linux, restricts native code to what a replay allows Python code.

The replayed process installs a seccomp filter (`filter.py`), which pauses it at each system call
that changes a file, reaches an address or starts a program. The process that started the replay
allows or refuses each (`supervisor.py`), and reports a refusal even if the error is swallowed.
`passes.py` tells it when a live node is running. This guards against accidents: hostile code could
change a call's arguments after they have been checked.
"""
