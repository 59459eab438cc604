"""Real exchanges with the providers, from the data folder beside the repository."""

import base64
import json
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

_FILE = Path(__file__).resolve().parents[3] / "shared" / "data" / "provider-traffic.jsonl"


def _exchange(line):
    row = json.loads(line)
    encoded = row.get("response_base64")
    body = base64.b64decode(encoded) if encoded else row["response"].encode()
    return {**row, "path": unquote(urlsplit(row["path"]).path), "body": body}


EXCHANGES = [_exchange(line) for line in _FILE.read_bytes().splitlines()] if _FILE.exists() else []

needed = pytest.mark.skipif(not EXCHANGES, reason="../shared/data/provider-traffic.jsonl is absent")


def each(wanted):
    cases = [
        pytest.param(exchange, id=f"{exchange['dialect']}-{line}")
        for line, exchange in enumerate(EXCHANGES, 1)
        if wanted(exchange)
    ]
    return pytest.mark.parametrize("exchange", cases or [None])
