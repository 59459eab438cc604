"""The CPU time of redaction: on the requests of the airline runs, and on awkward inputs."""

import base64
import json
import os
import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any

from benchmarks import airline
from benchmarks.rows import Row
from playhead_exporter.redact import Redactor, Rules
from playhead_exporter.redact.pseudonyms import Pseudonyms

TRIES = 3
KINDS = ("email", "phone", "card", "iban")
RULES = {
    "credentials alone": (),
    "the four kinds": KINDS,
    "the four kinds and a field": (*KINDS, "field:user_id"),
}


def measure() -> Iterator[Row]:
    scripts = airline.scripts()
    for label, rules in RULES.items():
        first, later = [], []
        for script in scripts:
            redactor = _redactor(rules)
            seconds = [_timed(redactor.data, request) for request in _requests(script)]
            first += seconds[:1]
            later += seconds[1:]
        for what, seconds in ("A run's first request", first), ("A later turn", later):
            detail = f"the median of {len(seconds):,}"
            yield Row(f"{what}, with {label}", median(seconds) * 1e3, "ms", detail=detail)

    fields = json.dumps([{"id": number} for number in range(5_000)], separators=(",", ":"))
    yield Row(
        "JSON that is all matching fields with distinct values",
        _least(("field:id",), fields) * 1e3 / (len(fields) / 1e3),
        "ms a kB",
    )

    data = os.urandom(20_250_000)
    encoded = base64.b64encode(data).decode()
    for what, text, label in (
        ("", encoded, "credentials alone"),
        (" as a data URL", f"data:image/png;base64,{encoded}", "credentials alone"),
        (" in lines", base64.encodebytes(data).decode(), "credentials alone"),
        ("", encoded, "the four kinds"),
    ):
        yield Row(f"27 MB of base64{what}, with {label}", _least(RULES[label], text), "s")


def _requests(script: airline.Script) -> Iterator[Any]:
    """Each is parsed afresh, as it is from the wire, so that no string has its hash yet."""
    for turn, message in enumerate(script):
        if message["role"] == "assistant":
            yield json.loads(json.dumps({"model": "gpt-4o", "messages": script[:turn]}))


def _redactor(rules: tuple[str, ...]) -> Redactor:
    return Redactor(Rules.parse(rules), Pseudonyms(bytes(32)))


def _least(rules: tuple[str, ...], text: str) -> float:
    return min(_timed(_redactor(rules).text, text) for _ in range(TRIES))


def _timed(redact: Callable[[Any], Any], value: Any) -> float:
    began = time.process_time()
    redact(value)
    return time.process_time() - began
