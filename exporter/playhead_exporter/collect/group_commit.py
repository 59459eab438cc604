"""Group commits: requests that arrive during one transaction share the next."""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future

from playhead_exporter.collect.metrics import Counters
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log.storage.duplicates import AppendResult, ReceivedSpan
from playhead_exporter.log.writer import Writer

_logger = logging.getLogger("playhead")

# How long a failed commit fails the health check. It must expire by itself, since a load balancer
# sends an unhealthy server nothing that could succeed.
_UNHEALTHY_SECONDS = 10.0
# A transaction holds the lock that other writers of the log wait for.
_MAX_SPANS = 4096

_Job = tuple[Sequence[ReceivedSpan], Future[list[AppendResult]]]


class GroupCommitter:
    """Writes spans to the log. One request's thread commits for all the requests that wait."""

    def __init__(self, writer: Writer, counters: Counters) -> None:
        self._writer, self._counters = writer, counters
        self._changed = threading.Condition()
        self._waiting: list[_Job] = []
        self._committing = False
        self._failed_at: float | None = None

    @property
    def is_failing(self) -> bool:
        failed_at = self._failed_at
        return failed_at is not None and time.monotonic() - failed_at < _UNHEALTHY_SECONDS

    def commit(self, arrivals: Sequence[ReceivedSpan]) -> list[AppendResult]:
        """Store spans durably, and return what became of each. If it raises, none was stored."""
        outcome: Future[list[AppendResult]] = Future()
        with self._changed:
            self._waiting.append((arrivals, outcome))
        while True:
            with self._changed:
                self._changed.wait_for(lambda: outcome.done() or not self._committing)
                if outcome.done():
                    return outcome.result()
                self._committing, group = True, self._next_group()
            try:
                self._commit(group)
            finally:
                with self._changed:
                    self._committing = False
                    self._changed.notify_all()

    def _next_group(self) -> list[_Job]:
        group, room = [], _MAX_SPANS
        while self._waiting and room > 0:
            group.append(self._waiting.pop(0))
            room -= len(group[-1][0])
        return group

    def _commit(self, group: list[_Job]) -> None:
        try:
            fates = iter(self._writer.receive([each for arrivals, _ in group for each in arrivals]))
        except Exception as error:
            self._counters.add("commit_failures_total")
            if self._failed_at is None:
                cause = error if isinstance(error, PlayheadError) else type(error).__name__
                _logger.warning("Senders are told to retry, since a commit failed. %s", cause)
            self._failed_at = time.monotonic()
            for _, outcome in group:
                outcome.set_exception(error)
            return
        self._counters.add("commits_total")
        if self._failed_at is not None:
            _logger.warning("The log takes spans again.")
        self._failed_at = None
        for arrivals, outcome in group:
            outcome.set_result([next(fates) for _ in arrivals])
