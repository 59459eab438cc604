"""The span exporter that writes to a signed log."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from playhead_exporter.log.types import Gap
from playhead_exporter.otlp.spans import SpanData, run_id_of, span_data

if TYPE_CHECKING:
    from playhead_exporter.log.format.index import EncodedSpan
    from playhead_exporter.redact import Redactor

_logger = logging.getLogger("playhead")

# While the log cannot be written, a gap is kept for each of this many runs. Others share one.
_MAX_PENDING_GAPS = 10_000
_OTHER_RUNS = "0" * 32


class SigningSpanExporter(SpanExporter):
    """Appends spans to the log in the folder `log`, which is created if need be.

    `signing_key` is an Ed25519 private key, as a path or as PEM text. The default is
    `PLAYHEAD_SIGNING_KEY`, else a key made for this log in the user's config folder.
    `checkpoints` is a folder, best on other storage, that gets checkpoints as the log grows.
    """

    def __init__(
        self,
        log: str | os.PathLike[str],
        *,
        signing_key: str | os.PathLike[str] | None = None,
        checkpoints: str | os.PathLike[str] | None = None,
    ) -> None:
        # These bring in SQLite, cryptography, protobuf and zstd, which a program that never
        # records should not pay for.
        from playhead_exporter.log.writer import Writer
        from playhead_exporter.otlp.protobuf import encode_entry
        from playhead_exporter.redact import Redactor

        checkpoint_folder = Path(checkpoints).expanduser().absolute() if checkpoints else None
        self._writer = Writer(Path(log), signing_key, checkpoint_folder)
        self._encode = encode_entry
        self._redactor = Redactor()
        self._gaps_by_pid: dict[int, dict[str, Gap]] = {}

    @property
    def path(self) -> Path:
        """The log's folder, as an absolute path."""
        return self._writer.folder

    @property
    def verifier_key(self) -> str:
        """The public key that checks this log's signatures."""
        return self._writer.verifier_key

    def write(
        self, spans: Iterable["ReadableSpan | EncodedSpan | bytes"], gaps: Sequence[Gap] = ()
    ) -> None:
        """Commit spans that are already redacted, all or none. A failed call can be retried.

        A caller may encode spans beforehand, so that one which fails to encode loses no others.
        """
        bodies = [
            span if isinstance(span, tuple | bytes) else self._encode(span_data(span))
            for span in spans
        ]
        self._commit(bodies, gaps)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        """Redact credentials and commit. Spans that fail are noted as gaps in a later commit."""
        result = SpanExportResult.SUCCESS
        bodies: list[EncodedSpan | bytes] = []
        run_ids: list[str] = []
        for span in spans:
            run_id = _OTHER_RUNS
            try:
                data = span_data(span)
                run_id = run_id_of(data)
                bodies.append(self._encode(_redacted(data, self._redactor)))
                run_ids.append(run_id)
            except Exception as error:
                # The message could quote the very text that was not redacted.
                self._add_gaps([run_id], f"a span could not be encoded ({type(error).__name__})")
                result = SpanExportResult.FAILURE
        try:
            self._commit(bodies, ())
        except Exception as error:
            self._add_gaps(run_ids, f"spans could not be written: {error}")
            result = SpanExportResult.FAILURE
        return result

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Write any pending gaps, and save the latest checkpoint. Spans are never buffered."""
        try:
            self._commit((), ())
        except Exception:
            return False
        return self._writer.keep_checkpoint()

    def shutdown(self) -> None:
        """Call `force_flush`. No file stays open between commits, so there is none to close."""
        self.force_flush()

    def _pending_gaps(self) -> dict[str, Gap]:
        # By process, since a forked child must not report its parent's losses a second time.
        return self._gaps_by_pid.setdefault(os.getpid(), {})

    def _add_gaps(self, run_ids: Sequence[str], reason: str) -> None:
        pending = self._pending_gaps()
        if not pending:
            _logger.warning("The log %s will have a gap: %s", self.path, reason)
        for run_id in run_ids:
            key = run_id if len(pending) < _MAX_PENDING_GAPS or run_id in pending else _OTHER_RUNS
            pending.setdefault(key, Gap(key, reason))

    def _commit(self, bodies: Sequence["EncodedSpan | bytes"], gaps: Sequence[Gap]) -> None:
        pending = self._pending_gaps()
        written = pending.copy()
        self._writer.append(bodies, [*written.values(), *gaps])
        for run_id in written:
            pending.pop(run_id, None)


def _redacted(span: SpanData, redactor: "Redactor") -> SpanData:
    clean = redactor.attributes
    return replace(
        span,
        name=redactor.text(span.name),
        attributes=clean(span.attributes),
        events=tuple(
            replace(event, name=redactor.text(event.name), attributes=clean(event.attributes))
            for event in span.events
        ),
        links=tuple(replace(link, attributes=clean(link.attributes)) for link in span.links),
        status_message=redactor.text(span.status_message),
        resource=clean(span.resource),
    )
