"""The scope of a process that records each request or job as a run."""

from __future__ import annotations

from functools import partial
from typing import Any

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.boundary.real_time import monotonic
from playhead.boundary.scope import Call, CallScope, FileHandler, Inbound
from playhead.boundary.system import files
from playhead.boundary.warning_log import warn_once
from playhead.envelope.signals import reraise_if_from_a_handler
from playhead.recorder.open_node import OpenNode
from playhead.recorder.recorder import Recorder
from playhead.recorder.run import Run
from playhead.recorder.service.request import RequestRoot
from playhead.recorder.service.run import RequestRun
from playhead.recorder.startup import PLAIN_KINDS, Startup

_MAX_EARLY_RUNS = 20


class ServiceRecorder(Recorder):
    """Until the first request, this scope stands for the root of the process's start-up.

    A model, a tool or an agent that is called outside any request starts a run, as it always does.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._startup = Startup.of(self, self.redaction)
        self._early_runs: list[Run] = []
        """The runs that began during the start-up, which a request's replay repeats."""
        with self._startup.run.lock:
            files.switch_on("service")

    def _is_starting(self) -> bool:
        """A later import counts too, as when a worker unpickles a job before it runs it."""
        return not self._startup.is_over or callers.is_importing()

    @property
    def node(self) -> OpenNode | None:
        if self._startup.is_over and not callers.IMPORTS_IN_PROGRESS:
            return None  # The short way, since every hook asks.
        return self._startup.root if self._is_starting() else None

    @property
    def files(self) -> FileHandler | None:
        return self._startup.root.files if self._is_starting() else None

    def read_variable(self, name: str, from_file: str | None = None) -> None:
        self._startup.share_variable(name, from_file)

    def unsupported(self, what: str) -> None:
        if self._is_starting() and callers.is_application_running():
            self._startup.root.unsupported(what)

    def enter(self, call: Call) -> CallScope | None:
        is_starting = self._is_starting()
        if is_starting and call.kind in PLAIN_KINDS:
            return Startup.of(self, self.redaction).root.enter(call)
        root = super().enter(call)
        if is_starting and isinstance(root, OpenNode) and len(self._early_runs) < _MAX_EARLY_RUNS:
            self._early_runs.append(root.run)
        return root

    def start_serving(self) -> None:
        self._startup.is_over = True

    def enter_request(self, inbound: Inbound) -> CallScope | None:
        self._startup.is_over = True
        try:
            run = RequestRun(self.sink, partial(self._request_facts, monotonic()), self.redaction)
            return RequestRoot(self, run, inbound, self._startup)
        except Exception as error:
            reraise_if_from_a_handler(error)
            warn_once(f"a request could not be recorded ({type(error).__name__})", error)
            return None

    def _request_facts(self, began: float) -> dict[str, Any]:
        self.has_started = True
        facts = self._facts(began)
        early = [run.id for run in self._early_runs if run.ended and not run.tags.has_owner]
        if ids := (*facts.get(semconv.RUN_STARTUP, ()), *early):
            facts[semconv.RUN_STARTUP] = ids
        return facts
