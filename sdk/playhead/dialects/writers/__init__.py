"""The inverse of reading: a reply in the conventions' terms, as its provider would send it.

The same arguments always give the same bytes.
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
from playhead.dialects.writers.draft import Asked, Draft, draft
from playhead.dialects.writers.errors import WrittenError, write_error
from playhead.dialects.writers.wire import UnwritableError, Written

__all__ = ["UnwritableError", "Written", "WrittenError", "write_error", "write_reply"]

_TEXT_AND_CALLS = ("text", "refusal", "reasoning", "tool_call")

# Each dialect's writer, the kinds of part that it writes, and whether it has several choices.
_WRITERS: dict[str, tuple[Callable[[Draft, Asked], Written], tuple[str, ...], bool]] = {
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
) -> Written:
    """Write a reply as the answer to a parsed request body.

    Beyond what `read_reply` returns, a part may be `{"type": "refusal", "content": ...}`, and a
    call's `arguments` may be a string, which is sent as it is. A stream whose reply is not
    `complete`, or has an `error.type`, stops before its ending.

    `path` and `query` are the request's. They give the model where the body does not, Bedrock's
    framing of Claude, and Gemini's JSON array (a query without `alt=sse`). `vectors` are the
    embeddings, which a `Reply` does not hold.

    Raises UnwritableError for embeddings without vectors, and for an unknown model's own format.
    """
    write, kinds, has_choices = _WRITERS[dialect.name]
    asked = Asked(as_object(request_body), streamed, path.rstrip("/"), query, vectors)
    drafted, left_out = draft(dialect, reply, asked, kinds, has_choices=has_choices)
    return replace(write(drafted, asked), left_out=left_out)
