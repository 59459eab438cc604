"""Turns a `Reply` back into the bytes that its provider would send. The output is deterministic.

The entry points are `write_reply` and `write_error`. `draft.py` normalises the reply, a module for
each provider builds its JSON, and `wire.py` encodes that as a body or a stream.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from playhead.dialects.dialect import Dialect, Reply
from playhead.dialects.fields import as_object
from playhead.dialects.writers import (
    anthropic_messages,
    bedrock,
    embeddings,
    gemini_generate,
    openai_chat,
    openai_responses,
)
from playhead.dialects.writers.draft import Draft, RequestInfo, make_draft
from playhead.dialects.writers.errors import write_error
from playhead.dialects.writers.wire import EncodedReply, UnwritableError

__all__ = ["UnwritableError", "write_error", "write_reply"]

_TEXT_AND_CALLS = ("text", "refusal", "reasoning", "tool_call")

# For each dialect: its writer, the kinds of part that it supports, and whether it allows several
# choices.
_WRITERS: dict[str, tuple[Callable[[Draft, RequestInfo], EncodedReply], tuple[str, ...], bool]] = {
    "openai.chat": (openai_chat.write, _TEXT_AND_CALLS, True),
    "openai.responses": (openai_responses.write, _TEXT_AND_CALLS, False),
    "openai.completions": (openai_chat.write_completion, ("text", "refusal"), True),
    "openai.embeddings": (embeddings.write_openai, (), False),
    "anthropic.messages": (anthropic_messages.write, _TEXT_AND_CALLS, False),
    "gemini.generate": (gemini_generate.write, (*_TEXT_AND_CALLS, "blob"), True),
    "gemini.embeddings": (embeddings.write_gemini, (), False),
    "bedrock.converse": (bedrock.write_converse, _TEXT_AND_CALLS, False),
    "bedrock.embeddings": (embeddings.write_bedrock, (), False),
    "bedrock.invoke": (bedrock.write_invoke, _TEXT_AND_CALLS, False),
}


def write_reply(
    dialect: Dialect,
    reply: Reply,
    request_body: object,
    *,
    streamed: bool,
    path: str = "",
    query: str | None = None,
    vectors: Sequence[Sequence[float]] = (),
) -> EncodedReply:
    """Encode `reply` in a dialect, as the response to the parsed `request_body`.

    Beyond what `read_reply` returns, a part may be `{"type": "refusal", "content": ...}`, and a
    tool call's `arguments` may be a string, which is sent unchanged. A stream stops before its
    closing events if the reply is not `complete`, or has an `error.type`.

    `path` and `query` are the request's. They supply the model where the body has none, and select
    Bedrock's framing for Claude, or Gemini's JSON array (a query without `alt=sse`). `vectors` are
    the embeddings, which a `Reply` does not hold.

    Raises UnwritableError for embeddings without vectors, and for an unknown InvokeModel format.
    """
    write, kinds, has_choices = _WRITERS[dialect.name]
    request = RequestInfo(as_object(request_body), streamed, path.rstrip("/"), query, vectors)
    draft, left_out = make_draft(dialect, reply, request, kinds, has_choices)
    return replace(write(draft, request), left_out=left_out)
