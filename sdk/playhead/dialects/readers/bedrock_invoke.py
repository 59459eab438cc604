"""Reads Bedrock's InvokeModel, whose bodies are in each model's own format.

Nova uses the Converse format, and several others use OpenAI's. For the rest, the model and a plain
text prompt are read. Calls to Claude are matched earlier, by `anthropic_messages`.
"""

import re

import playhead_semconv as semconv
from playhead.dialects import parts
from playhead.dialects.dialect import Assembled, Dialect, Prompt, RawAttributes
from playhead.dialects.fields import Object, as_objects, as_text
from playhead.dialects.readers import bedrock_converse, openai_chat

_PATH = re.compile(r"/model/(.+)/invoke(-with-response-stream)?$")
_MODEL_ID = re.compile(r"arn:aws|[a-z][a-z0-9-]*\.[a-z]")


def _matches(path: str, body: Object) -> bool:
    match = _PATH.search(path)
    return bool(match and _MODEL_ID.match(match[1]))


def request_dialect(body: Object) -> Dialect:
    """Return the dialect that an InvokeModel request body is written in."""
    messages = as_objects(body.get("messages"))
    blocks = (block for message in messages for block in as_objects(message.get("content")))
    nova = "inferenceConfig" in body or any("type" not in block for block in blocks)
    return bedrock_converse.DIALECT if nova else openai_chat.DIALECT


def _reply_dialect(objects: list[Object]) -> Dialect:
    openai = any("choices" in each for each in objects)
    return openai_chat.DIALECT if openai else bedrock_converse.DIALECT


def _settings(path: str, body: Object) -> RawAttributes:
    match = _PATH.search(path)
    return {
        **request_dialect(body).settings(path, body),
        semconv.GEN_AI_REQUEST_MODEL: match and match[1],
        semconv.GEN_AI_REQUEST_STREAM: match and bool(match[2]),
    }


def _prompt(body: Object) -> Prompt:
    text = as_text(body.get("prompt") or body.get("inputText"))
    return parts.plain_prompt(text) if text else request_dialect(body).prompt(body)


def _assemble(events: list[Object]) -> Assembled:
    body, complete = _reply_dialect(events).assemble(events)
    # Bedrock adds its metrics to the last event, whatever the model.
    return Assembled(body, complete or any("amazon-bedrock-invocationMetrics" in e for e in events))


DIALECT = Dialect(
    name="bedrock.invoke",
    operation="chat",
    provider="aws.bedrock",
    matches=_matches,
    settings=_settings,
    answer=lambda body: _reply_dialect([body]).answer(body),
    assemble=_assemble,
    prompt=_prompt,
)
