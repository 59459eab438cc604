"""Writes each provider's reply to an embeddings request."""

import base64
import struct

from playhead.dialects.fields import Object, as_list
from playhead.dialects.writers import wire
from playhead.dialects.writers.draft import Draft, RequestInfo


def write_openai(draft: Draft, request: RequestInfo) -> wire.EncodedReply:
    packed = request.body.get("encoding_format") == "base64"
    data = [
        {"object": "embedding", "index": index, "embedding": _packed(each) if packed else each}
        for index, each in enumerate(_vectors(request))
    ]
    usage = {"prompt_tokens": draft.usage.input, "total_tokens": draft.usage.input}
    identity = {"id": draft.id} if draft.id else {}
    body = {**identity, "object": "list", "data": data, "model": draft.model, "usage": usage}
    return wire.json_body(body)


def write_gemini(draft: Draft, request: RequestInfo) -> wire.EncodedReply:
    found = [{"values": vector} for vector in _vectors(request)]
    tokens = draft.usage.input
    if "instances" in request.body:
        # Only the sum of the instances' counts is known, so the first has it all.
        predictions = [
            {"embeddings": {**each, "statistics": {"token_count": 0 if index else tokens}}}
            for index, each in enumerate(found)
        ]
        return wire.json_body({"predictions": predictions})
    body: Object = {"embeddings": found} if "requests" in request.body else {"embedding": found[0]}
    if draft.usage.stated:
        body["usageMetadata"] = {"promptTokenCount": tokens}
    return wire.json_body(body)


def write_bedrock(draft: Draft, request: RequestInfo) -> wire.EncodedReply:
    vectors = _vectors(request)
    if "texts" not in request.body:
        return wire.json_body({"embedding": vectors[0], "inputTextTokenCount": draft.usage.input})
    kinds = as_list(request.body.get("embedding_types"))
    body = {
        "id": draft.id or draft.digest,
        "response_type": "embeddings_by_type" if kinds else "embeddings_floats",
        "embeddings": {str(kinds[0]): vectors} if kinds else vectors,
        "texts": request.body["texts"],
    }
    return wire.json_body(body)


def _vectors(request: RequestInfo) -> list[list[float]]:
    if not request.vectors:
        raise wire.UnwritableError("the vectors of these embeddings were not kept")
    return [list(vector) for vector in request.vectors]


def _packed(vector: list[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
