"""Counters of what the server has done since it started, in Prometheus's text format."""

import threading
from collections import Counter
from collections.abc import Mapping

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_PREFIX = "playhead_collect_"
_HELP = {
    "requests_total": "Export requests, by transport and by the HTTP status for their outcome.",
    "spans_stored_total": "Spans committed to the log.",
    "spans_duplicate_total": "Spans acknowledged and dropped, since the log had them.",
    "spans_rejected_total": "Spans that can never be stored, reported as a partial success.",
    "spans_redacted_total": "Stored spans that redaction changed.",
    "spans_without_content_total": "Stored Playhead spans that came without their content.",
    "commits_total": "Transactions committed.",
    "commit_failures_total": "Transactions that failed, whose senders were told to retry.",
    "queue_requests": "Requests taken and not yet answered.",
    "queue_bytes": "The size of those requests.",
}


class Counters:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, name: str, amount: int = 1, **labels: object) -> None:
        listed = ",".join(f'{label}="{value}"' for label, value in labels.items())
        with self._lock:
            self._counts[name, f"{{{listed}}}" if listed else ""] += amount

    def __getitem__(self, name: str) -> int:
        return self._counts[name, ""]

    def text(self, gauges: Mapping[str, int]) -> str:
        """Return the page for `/metrics`, with the current values of `gauges`."""
        with self._lock:
            counts = {**self._counts, **{(name, ""): value for name, value in gauges.items()}}
        lines = []
        for name, meaning in _HELP.items():
            kind = "counter" if name.endswith("_total") else "gauge"
            lines += [f"# HELP {_PREFIX}{name} {meaning}", f"# TYPE {_PREFIX}{name} {kind}"]
            series = sorted(labels for other, labels in counts if other == name)
            for labels in series or ([] if name == "requests_total" else [""]):
                lines.append(f"{_PREFIX}{name}{labels} {counts.get((name, labels), 0)}")
        return "\n".join(lines) + "\n"
