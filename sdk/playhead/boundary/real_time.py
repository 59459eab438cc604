"""Playhead's own clocks, taken as it is imported.

Most of its modules load later, when `time` may hold a hook or a test's fake.
"""

from time import monotonic, monotonic_ns, sleep, thread_time, time_ns

__all__ = ["monotonic", "monotonic_ns", "sleep", "thread_time", "time_ns"]
