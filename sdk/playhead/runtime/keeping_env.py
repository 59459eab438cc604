"""The environment variables that shaped a recording's model calls, which a clone would lack."""

from __future__ import annotations

from collections.abc import Mapping
from urllib.parse import urlsplit

import playhead_semconv as semconv
from playhead.envelope.recording import Recording
from playhead_exporter.redact import Redactor


def env_for(recording: Recording, variables: Mapping[str, str]) -> dict[str, str]:
    """Only values that the recording holds already, so that nothing more is given away."""
    nodes = [node for run in (recording, *recording.linked) for node in run.nodes]
    calls = [node.attributes for node in nodes if node.kind == "llm"]
    models = {each.get(semconv.GEN_AI_REQUEST_MODEL) for each in calls}
    inputs = [node.input_data for node in nodes if node.kind == "llm"]
    requests = [each for each in inputs if isinstance(each, dict)]
    hosts = {each.get(semconv.SERVER_ADDRESS) for each in calls}

    def counts(name: str, value: str) -> bool:
        if "MODEL" in name or "DEPLOYMENT" in name:
            return value in models
        if name.endswith("_API_VERSION"):
            return any(value in str(each.get("query")) for each in requests)
        if not name.endswith(("_BASE_URL", "_API_BASE", "_ENDPOINT")):
            return False
        url = urlsplit(value)
        path = url.path.rstrip("/")
        # A model's host is not matched, so a usual path needs no setting. Azure has no default.
        if path in ("", "/v1") and not name.startswith("AZURE_"):
            return False
        used = any(str(each.get("path")).startswith(path) for each in requests)
        return used and url.hostname in hosts and not (url.query or url.fragment or "@" in value)

    def is_kept(name: str, value: str) -> bool:
        try:
            return bool(value) and counts(name, value) and Redactor().text(value) == value
        except ValueError:  # It is no URL.
            return False

    return {name: value for name, value in sorted(variables.items()) if is_kept(name, value)}
