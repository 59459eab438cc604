"""The real clock functions, captured at `import playhead` for Playhead's own use.

Most Playhead modules load later, when `time` may hold a hook or a test's fake.
"""

from time import monotonic, monotonic_ns, sleep, thread_time, time_ns

__all__ = ["monotonic", "monotonic_ns", "sleep", "thread_time", "time_ns"]
