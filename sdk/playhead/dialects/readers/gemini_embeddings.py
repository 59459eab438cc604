"""Reads Google's embedding calls: embedContent, its batch form, and Vertex AI's predict."""

import re

import playhead_semconv as semconv
from playhead.dialects import parts
from playhead.dialects.dialect import Dialect, Prompt, RawAttributes, RawReply
from playhead.dialects.fields import Object, as_objects, at, first, total
from playhead.dialects.readers import gemini_content

# Every kind of model on Vertex AI uses `predict`, so only the name identifies an embedding model.
_PREDICT = re.compile(r"/models/[^/]*embedding[^/]*:predict$")


def _matches(path: str, body: Object) -> bool:
    return path.endswith((":embedContent", ":batchEmbedContents")) or bool(_PREDICT.search(path))


def _settings(path: str, body: Object) -> RawAttributes:
    return {semconv.GEN_AI_REQUEST_MODEL: path.rpartition("/")[2].rpartition(":")[0]}


def _prompt(body: Object) -> Prompt:
    if instances := as_objects(body.get("instances")):
        return parts.plain_prompt([instance.get("content") for instance in instances])
    requests = as_objects(body.get("requests")) or [body]
    contents = (gemini_content.read(request.get("content")) for request in requests)
    return Prompt([parts.message("user", found) for found in contents if found])


def _answer(body: Object) -> RawReply:
    predictions = as_objects(body.get("predictions"))
    counts = [at(each, "embeddings", "statistics", "token_count") for each in predictions]
    tokens = first(at(body, "usageMetadata", "promptTokenCount"), total(*counts))
    return RawReply({semconv.GEN_AI_USAGE_INPUT_TOKENS: tokens}, [])


DIALECT = Dialect(
    name="gemini.embeddings",
    operation="embeddings",
    provider="gcp.gemini",
    matches=_matches,
    settings=_settings,
    answer=_answer,
    prompt=_prompt,
)
