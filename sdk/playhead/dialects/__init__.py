"""Reads and writes the wire formats of model providers. Each format is a *dialect*.

`recognise` finds the dialect of an HTTP request. `read_request`, `read_prompt` and `read_reply`
translate its bodies into the attributes and messages of OpenTelemetry's GenAI conventions, and
`write_reply` and `write_error` translate back. The `guess_` functions read a model call that is a
Python function. All are pure. Reading never raises: a missing or mistyped field is left out.

Read `dialect.py`, `table.py` and `read.py` first. To add a dialect:

1. Add a module to `readers/` that defines `DIALECT`. `openai_completions.py` is a short example.
2. List it in `DIALECTS`, in `table.py`.
3. Add a module to `writers/`, and a row to `_WRITERS` in `writers/__init__.py`.
"""

from typing import TYPE_CHECKING

from playhead.dialects.dialect import Dialect, Prompt, Reply
from playhead.dialects.guess import guess_prompt, guess_reply, guess_stream
from playhead.dialects.read import read_prompt, read_reply, read_request
from playhead.dialects.table import DIALECTS, by_name, recognise, strip_base_path
from playhead_exporter.lazy import lazy_getattr

if TYPE_CHECKING:
    from playhead.dialects.writers import UnwritableError, write_error, write_reply
else:
    # A program that only records never writes a reply.
    _WRITING = ("UnwritableError", "write_error", "write_reply")
    __getattr__ = lazy_getattr(globals(), dict.fromkeys(_WRITING, "writers"))

__all__ = [
    "DIALECTS",
    "Dialect",
    "Prompt",
    "Reply",
    "UnwritableError",
    "by_name",
    "guess_prompt",
    "guess_reply",
    "guess_stream",
    "read_prompt",
    "read_reply",
    "read_request",
    "recognise",
    "strip_base_path",
    "write_error",
    "write_reply",
]
