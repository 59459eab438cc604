"""Recordings as a release of format 1 made them."""

import contextlib
import functools

import pytest

from playhead.recorder import recorder


@contextlib.contextmanager
def in_format_1():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recorder, "Run", functools.partial(recorder.Run, format=1))
        yield
