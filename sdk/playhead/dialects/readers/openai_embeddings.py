"""Reads OpenAI's embeddings API, which Azure and compatible servers also use."""

import playhead_semconv as semconv
from playhead.dialects import parts
from playhead.dialects.dialect import Dialect, RawReply
from playhead.dialects.fields import Object, at, first
from playhead.dialects.readers import openai_shapes


def _matches(path: str, body: Object) -> bool:
    if not path.endswith("/embeddings"):
        return False
    return bool(openai_shapes.deployment(path)) or ("model" in body and "input" in body)


def _answer(body: Object) -> RawReply:
    # Nothing is generated, so a total is the count of input tokens.
    tokens = first(at(body, "usage", "prompt_tokens"), at(body, "usage", "total_tokens"))
    raw = {
        semconv.GEN_AI_RESPONSE_ID: body.get("id"),
        semconv.GEN_AI_RESPONSE_MODEL: body.get("model"),
        semconv.GEN_AI_USAGE_INPUT_TOKENS: tokens,
    }
    return RawReply(raw, [])


DIALECT = Dialect(
    name="openai.embeddings",
    operation="embeddings",
    provider="openai",
    matches=_matches,
    settings=openai_shapes.settings,
    answer=_answer,
    prompt=lambda body: parts.plain_prompt(body.get("input")),
)
