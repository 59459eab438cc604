"""What a model call's request and reply say, in the GenAI conventions' terms, and the way back.

These are pure functions of paths and bodies. None that reads raises: what a body does not state,
or states with a wrong type, is left out.
"""

from typing import TYPE_CHECKING

from playhead.dialects.dialect import AttributeValue, Dialect, Prompt, Reply, Request
from playhead.dialects.guess import guess_prompt, guess_reply, guess_stream
from playhead.dialects.read import read_prompt, read_reply, read_request
from playhead.dialects.table import DIALECTS, by_name, recognise, without_base
from playhead_exporter.lazy import on_first_use

if TYPE_CHECKING:
    from playhead.dialects.writers import (
        UnwritableError,
        Written,
        WrittenError,
        write_error,
        write_reply,
    )
else:
    # A program that only records never writes a reply.
    _WRITING = ("UnwritableError", "Written", "WrittenError", "write_error", "write_reply")
    __getattr__ = on_first_use(globals(), dict.fromkeys(_WRITING, "writers"))

__all__ = [
    "DIALECTS",
    "AttributeValue",
    "Dialect",
    "Prompt",
    "Reply",
    "Request",
    "UnwritableError",
    "Written",
    "WrittenError",
    "by_name",
    "guess_prompt",
    "guess_reply",
    "guess_stream",
    "read_prompt",
    "read_reply",
    "read_request",
    "recognise",
    "without_base",
    "write_error",
    "write_reply",
]
