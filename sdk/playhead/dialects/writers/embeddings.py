"""Writes each provider's embeddings."""

import base64
import struct

from playhead.dialects.fields import Object, as_list
from playhead.dialects.writers import wire
from playhead.dialects.writers.draft import Asked, Draft


def write_openai(draft: Draft, asked: Asked) -> wire.Written:
    packed = asked.body.get("encoding_format") == "base64"
    data = [
        {"object": "embedding", "index": index, "embedding": _packed(each) if packed else each}
        for index, each in enumerate(_vectors(asked))
    ]
    usage = {"prompt_tokens": draft.usage.input, "total_tokens": draft.usage.input}
    identity = {"id": draft.id} if draft.id else {}
    return wire.whole(
        {**identity, "object": "list", "data": data, "model": draft.model, "usage": usage}
    )


def write_gemini(draft: Draft, asked: Asked) -> wire.Written:
    found = [{"values": vector} for vector in _vectors(asked)]
    tokens = draft.usage.input
    if "instances" in asked.body:
        # Only the sum of the instances' counts is known, so the first has it all.
        predictions = [
            {"embeddings": {**each, "statistics": {"token_count": 0 if index else tokens}}}
            for index, each in enumerate(found)
        ]
        return wire.whole({"predictions": predictions})
    body: Object = {"embeddings": found} if "requests" in asked.body else {"embedding": found[0]}
    if draft.usage.stated:
        body["usageMetadata"] = {"promptTokenCount": tokens}
    return wire.whole(body)


def write_bedrock(draft: Draft, asked: Asked) -> wire.Written:
    vectors = _vectors(asked)
    if "texts" not in asked.body:
        return wire.whole({"embedding": vectors[0], "inputTextTokenCount": draft.usage.input})
    kinds = as_list(asked.body.get("embedding_types"))
    return wire.whole(
        {
            "id": draft.id or draft.digest,
            "response_type": "embeddings_by_type" if kinds else "embeddings_floats",
            "embeddings": {str(kinds[0]): vectors} if kinds else vectors,
            "texts": asked.body["texts"],
        }
    )


def _vectors(asked: Asked) -> list[list[float]]:
    if not asked.vectors:
        raise wire.UnwritableError("the vectors of these embeddings were not kept")
    return [list(vector) for vector in asked.vectors]


def _packed(vector: list[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
