"""Decides whether a rerun's failure fails the test, and trims the traceback that pytest shows."""

from __future__ import annotations

import sysconfig
from types import FrameType, TracebackType

import pytest

from playhead.envelope.recording import Recording
from playhead.replayer.divergence import Divergence
from playhead_exporter.errors import PlayheadError

_OWN_PACKAGES = ("playhead", "playhead_exporter", "playhead_pytest", "_pytest", "pluggy")
_LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<")


def require_no_new_failure(
    recording: Recording, result: Recording, error: BaseException | None
) -> Recording:
    """Return `result`, or raise if it failed in a way that `recording` did not.

    `error` is what the program raised, if it ran in this process.
    """
    if result.status != "error" or _failure(result) == _failure(recording):
        return result
    if error is not None:
        raise error
    failure = result.root.error_text or f"exit status {result.root.output_data}"
    raise Divergence(f"{result.name} failed as it did not in the recording: {failure}")


def _failure(recording: Recording) -> object:
    root = recording.root
    if recording.status != "error":
        return None
    return root.error_data.get("type") if root.error_data else (root.state, root.output_data)


def trim_traceback(
    failure: pytest.ExceptionInfo[BaseException], item: pytest.Item
) -> pytest.ExceptionInfo[BaseException]:
    """Trim the traceback of a `Divergence` or `PlayheadError` to the frames of the user's code."""
    error = failure.value
    if not isinstance(error, Divergence | PlayheadError) or item.config.getoption("fulltrace"):
        return failure
    entries: list[TracebackType] = []
    each = error.__traceback__
    while each is not None:
        if _is_user_frame(each.tb_frame) and all(each.tb_frame is not e.tb_frame for e in entries):
            entries.append(each)
        each = each.tb_next
    trace: TracebackType | None = None
    for entry in reversed(entries or _test_frame(item)):
        trace = TracebackType(trace, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    error.__suppress_context__ = True
    return pytest.ExceptionInfo.from_exception(error.with_traceback(trace)) if trace else failure


def _is_user_frame(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in _OWN_PACKAGES and not frame.f_code.co_filename.startswith(_LIBRARIES)


def _test_frame(item: pytest.Item) -> list[TracebackType]:
    """Return a fake frame on the test's first line, for a failure from outside its body."""
    path, line, _ = item.reportinfo()
    code = compile("raise LookupError", str(path), "exec")
    code = code.replace(co_name=item.name, co_firstlineno=(line or 0) + 1)
    with pytest.raises(LookupError) as raised:
        exec(code, {})
    return list(filter(None, [raised.tb.tb_next]))
