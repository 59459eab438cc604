"""Real traffic holds no credentials, so any change to it is a false alarm."""

import base64
import json
from pathlib import Path

import pytest

from playhead_exporter.redact import Redactor

DATA = Path(__file__).parents[3].parent / "shared" / "data"


def read(name):
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not in ../shared/data, beside the repository")
    with (DATA / name).open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def test_airline_runs_pass_unchanged(redactor):
    runs = read("airline-runs.jsonl")
    assert runs
    assert [number for number, run in enumerate(runs) if redactor.data(run) is not run] == []


def test_provider_exchanges_pass_unchanged():
    exchanges = read("provider-traffic.jsonl")
    assert exchanges
    for exchange in exchanges:
        redactor = Redactor()
        assert redactor.url(exchange["path"]) is exchange["path"]
        assert redactor.data(exchange["request"]) is exchange["request"]
        if "response_base64" in exchange:
            body = base64.b64decode(exchange["response_base64"])
            assert redactor.binary(body) is body
        else:
            assert redactor.body(exchange["response"]) is exchange["response"]
