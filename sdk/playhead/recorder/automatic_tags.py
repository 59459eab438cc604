"""Finds a run's user and session in its model requests, and in OpenTelemetry's context."""

from __future__ import annotations

import sys
from typing import Any

from playhead.boundary.propagation import identity_in, tags_in_baggage
from playhead.envelope.values import Json

# Anthropic and OpenAI, Bedrock, and Vertex AI.
_METADATA = ("metadata", "requestMetadata", "labels")


def of_model_request(request: Json) -> dict[str, Any]:
    """Return the `user` and `session` that a captured request to a model names."""
    body = request.get("body") if isinstance(request, dict) else None
    if not isinstance(body, dict):
        return {}
    conversation = body.get("conversation")
    return identity_in(
        {"user_id": body.get("user"), "session_id": body.get("litellm_session_id")},
        body,
        *map(body.get, _METADATA),
        {
            "user_id": body.get("safety_identifier"),
            "session_id": conversation.get("id") if type(conversation) is dict else conversation,
        },
    )


def of_context() -> dict[str, Any]:
    """Return the `user` and `session` in the current baggage, or as OpenInference sets them."""
    context: Any = getattr(sys.modules.get("opentelemetry.context"), "get_current", dict)()
    if not context:
        return {}
    baggage: Any = getattr(sys.modules.get("opentelemetry.baggage"), "get_all", dict)()
    return tags_in_baggage(context) | tags_in_baggage(baggage)
