"""The scope that is active while a process records. It starts a run for each outermost call."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import playhead_semconv as semconv
from playhead.boundary import callers, propagation
from playhead.boundary.real_time import monotonic
from playhead.boundary.scope import Call, CallScope, ChildContext, Scope, TagSource
from playhead.boundary.warning_log import warn_once
from playhead.envelope.node import EXECUTING_KINDS
from playhead.envelope.selectors import selector_prefix
from playhead.envelope.signals import reraise_if_from_a_handler
from playhead.recorder import run_metadata, skip_rules
from playhead.recorder.capture.input import capture_call
from playhead.recorder.open_node import OpenNode, RunOwner
from playhead.recorder.redaction import Redaction
from playhead.recorder.run import Run
from playhead.recorder.sinks.base import Sink
from playhead.recorder.startup import PLAIN_KINDS, Startup, StartupWriter
from playhead_exporter.otlp import storable

_MAX_STRAYS = 64


class ParentLink(NamedTuple):
    """The earlier run that a new run continues, or that started its process."""

    run_id: str
    started_by: str = ""
    """For a child process, the node that started it and how, such as `NODE_ID/fork`."""
    tags: str = ""
    """The tags that the new run inherits, as `propagation.tags_as_text` writes them."""


class Recorder(RunOwner):
    def __init__(
        self,
        sink: Sink,
        *,
        skip: tuple[str, ...],
        build_id: str | None,
        redaction: Redaction,
        child_context_for: Callable[[ParentLink], ChildContext],
        link: ParentLink | None = None,
        propagate: tuple[str, ...] = (),
    ) -> None:
        """`link` names the run that started this process, if one did."""
        self.sink = sink
        self.skip, self.propagate = skip, propagate
        self.build_id = build_id
        self.redaction = redaction
        self.child_context_for = child_context_for
        self.has_started = False
        self.at_exit: Callable[[], None] = lambda: None
        """Stores and sends what is left, as the process ends."""
        self._link = link
        self.records_lone_queries = bool(link and link.started_by)
        self._strays: dict[str, float] = {}
        self._startup_writer = StartupWriter(sink, lambda: run_metadata.of_process(self.build_id))

    def enter(self, call: Call) -> CallScope | None:
        self._note_stray(call)
        return self.start(call, self._link)

    def enter_after(self, call: Call, node: OpenNode) -> CallScope | None:
        self._note_stray(call)
        is_forked = node.run.pid != os.getpid()
        started_by = f"{node.id}/fork" if is_forked else ""
        return self.start(call, ParentLink(node.run.id, started_by, node.tags_for_child()))

    def setup_scope(self) -> Scope:
        return Startup.of(self, self.redaction).setup

    def stop_serving(self) -> None:
        if self.has_started:
            self.at_exit()

    def store_startup(self) -> bool:
        return self._startup_writer.write(self, self.redaction)

    def skips(self, url: str) -> bool:
        return skip_rules.matches(self.skip, url)

    def propagates(self, url: str) -> bool:
        return skip_rules.is_for_host(self.propagate, url)

    def child_context_from(self, node: OpenNode) -> ChildContext:
        started_by = f"{node.id}/{node.numbered('job')}"
        return self.child_context_for(ParentLink(node.run.id, started_by, node.tags_for_child()))

    def start(
        self,
        call: Call,
        link: ParentLink | None,
        *,
        run_id: str | None = None,
        root_metadata: Mapping[str, Any] | None = None,
    ) -> OpenNode | None:
        """Start a run with `call` as its root. Return None if the call is not to be recorded."""
        # A lone request, program or query starts a run only in a child process, whose replay needs
        # it, and only if the application makes it: a child such as `pip` is not the agent.
        is_needed = link and link.started_by and _is_the_applications(callers.call_site())
        if call.kind in PLAIN_KINDS and not is_needed:
            return None
        self.has_started = True
        try:
            began, stated = monotonic(), {**(root_metadata or run_metadata.of_root(call))}
            if link is not None:
                stated[semconv.RUN_LINK] = link.run_id
                if link.started_by:
                    stated[semconv.RUN_STARTED_BY] = link.started_by
            run = Run(self.sink, lambda: self._facts(began), self.redaction, run_id)
            root = OpenNode(
                self, run, None, call, capture_call(call, run.redactor, None, run.format)
            )
            root.attributes.update(stated)
            if link is not None and link.tags:
                root.tag(propagation.tags_from_text(link.tags), TagSource.INFERRED)
            if carrier := propagation.received.get():
                root.join(carrier)
            if run_id is not None:
                root.site = ""
                root.id = run_id[:16]  # The same again, should the process `exec` another Python.
            return root.register()
        except Exception as error:
            reraise_if_from_a_handler(error)
            reason = f"a run could not be started ({type(error).__name__})"
            warn_once(reason, error)
            self.sink.gap(os.urandom(16).hex(), reason)
            return None

    def _note_stray(self, call: Call) -> None:
        """Remember a call made outside any run, to list it on the runs that are open now.

        It may be work for one of them, done by a thread that is older than the run.
        """
        if call.kind in EXECUTING_KINDS or call.kind == "db":
            return
        self._strays.pop(name := stray_name(call), None)
        self._strays[name] = monotonic()
        for oldest in list(self._strays)[:-_MAX_STRAYS]:
            self._strays.pop(oldest, None)

    def _facts(self, began: float) -> dict[str, Any]:
        stated = run_metadata.of_process(self.build_id)
        if strays := sorted(name for name, when in self._strays.copy().items() if when > began):
            stated[semconv.RUN_STRAYS] = tuple(strays)
        if self._startup_writer.ids:
            stated[semconv.RUN_STARTUP] = self._startup_writer.ids
        if self.skip:
            stated[semconv.RUN_SKIP] = self.skip
        return stated


def _is_the_applications(site: str) -> bool:
    return bool(site) and "-packages/" not in site


def stray_name(call: Call) -> str:
    """Return the name under which a call outside any run is listed, such as `http:HOST`."""
    if call.kind != "http":
        return storable(selector_prefix(call.kind, call.name))
    host = re.split("[/?#]", call.input.url.partition("://")[2], maxsplit=1)[0].rpartition("@")[2]
    return storable(f"http:{host}")
