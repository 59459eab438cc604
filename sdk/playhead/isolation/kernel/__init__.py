"""On Linux, holds native code to what a replay allows Python code.

The replayed process puts a seccomp filter on itself (`filter.py`), which stops it at each system
call that changes a file, reaches an address or starts a program. The process that started the
replay decides on each (`supervisor.py`), and reports a refusal even if the error is swallowed.
`passes.py` tells it when a live node is at work. This guards against accidents: hostile code could
change a call's arguments after they have been checked.
"""
