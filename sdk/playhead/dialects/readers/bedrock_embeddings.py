"""Reads calls to Titan's and Cohere's embedding models through Bedrock's InvokeModel."""

import re

import playhead_semconv as semconv
from playhead.dialects import parts
from playhead.dialects.dialect import Dialect, RawReply
from playhead.dialects.fields import Object

_PATH = re.compile(r"/model/(.+)/invoke$")


def _model(path: str) -> str:
    match = _PATH.search(path)
    return match[1] if match else ""


def _matches(path: str, body: Object) -> bool:
    model = _model(path)
    # The dot in `vendor.model` distinguishes Bedrock from other services with such a path.
    return "embed" in model and "." in model


def _answer(body: Object) -> RawReply:
    raw = {
        semconv.GEN_AI_RESPONSE_ID: body.get("id"),
        semconv.GEN_AI_USAGE_INPUT_TOKENS: body.get("inputTextTokenCount"),
    }
    return RawReply(raw, [])


DIALECT = Dialect(
    name="bedrock.embeddings",
    operation="embeddings",
    provider="aws.bedrock",
    matches=_matches,
    settings=lambda path, body: {semconv.GEN_AI_REQUEST_MODEL: _model(path)},
    answer=_answer,
    prompt=lambda body: parts.plain_prompt(body.get("inputText") or body.get("texts")),
)
