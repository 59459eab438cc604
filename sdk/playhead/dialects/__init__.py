"""What a model call's request and reply say, in the GenAI conventions' terms.

These are pure functions of paths and bodies, and none raises: what a body does not state, or
states with a wrong type, is left out.
"""

from playhead.dialects.dialect import AttributeValue, Dialect, Prompt, Reply, Request
from playhead.dialects.guessing import guess_prompt, guess_reply, guess_stream
from playhead.dialects.reading import read_prompt, read_reply, read_request
from playhead.dialects.table import DIALECTS, by_name, recognise

__all__ = [
    "DIALECTS",
    "AttributeValue",
    "Dialect",
    "Prompt",
    "Reply",
    "Request",
    "by_name",
    "guess_prompt",
    "guess_reply",
    "guess_stream",
    "read_prompt",
    "read_reply",
    "read_request",
    "recognise",
]
