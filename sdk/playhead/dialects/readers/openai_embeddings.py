"""OpenAI's embeddings, as Azure and compatible servers speak them too."""

import playhead_semconv as semconv
from playhead.dialects import parts
from playhead.dialects.dialect import Answer, Dialect
from playhead.dialects.fields import Object, at, first
from playhead.dialects.readers import openai_shapes


def _matches(path: str, body: Object) -> bool:
    if not path.endswith("/embeddings"):
        return False
    return bool(openai_shapes.deployment(path)) or ("model" in body and "input" in body)


def _answer(body: Object) -> Answer:
    # Nothing is generated, so a server that states only a total has stated the input.
    tokens = first(at(body, "usage", "prompt_tokens"), at(body, "usage", "total_tokens"))
    stated = {
        semconv.GEN_AI_RESPONSE_ID: body.get("id"),
        semconv.GEN_AI_RESPONSE_MODEL: body.get("model"),
        semconv.GEN_AI_USAGE_INPUT_TOKENS: tokens,
    }
    return Answer(stated, [])


DIALECT = Dialect(
    name="openai.embeddings",
    operation="embeddings",
    provider="openai",
    matches=_matches,
    settings=openai_shapes.settings,
    answer=_answer,
    prompt=lambda body: parts.plain_prompt(body.get("input")),
)
