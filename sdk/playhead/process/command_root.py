"""The sink that `playhead record` uses inside the program, when its whole process is one run."""

from collections.abc import Sequence
from dataclasses import replace

import playhead_exporter.otlp.files  # noqa: F401 - for `complete`, when it is too late to import
import playhead_semconv as semconv
from playhead.boundary.scope import Waitable
from playhead.boundary.warning_log import warn_once
from playhead.envelope.digest import NodeHash
from playhead.envelope.node import Node
from playhead.recorder.open_node import OpenNode
from playhead.recorder.redaction import Redaction
from playhead.recorder.sinks.base import Sink, UnfinishedNode
from playhead.runtime.ipc import IpcDirectory
from playhead_exporter.errors import PlayheadError


class CommandSink(Sink):
    """Wraps a sink, but hands the finished root to the parent, which knows the exit status.

    The command line is not stored until the first call, since the program's own `init()` may still
    add redaction rules that apply to it.
    """

    def __init__(
        self, sink: Sink, ipc_dir: IpcDirectory, root: OpenNode, command: Sequence[str]
    ) -> None:
        self._sink, self._ipc_dir, self._root = sink, ipc_dir, root
        self._command = tuple(command)
        self._has_calls = False

    def add_rules(self, redaction: Redaction) -> bool:
        """Add redaction rules. Return whether data that they would redact may already be stored."""
        root, redactor = self._root, self._root.run.redactor
        redactor.add(redaction)
        self._command = tuple(redactor.command(self._command))
        stored = root.snapshot()
        read = [value for draws in stored.entropy for value in draws.values]
        early = [stored.name, [each[1:3] for each in stored.remarks], read]
        with root.run.lock:
            if self._has_calls:
                root.attributes[semconv.RUN_COMMAND] = self._command
            if not root.ended:
                self._sink.opened(root)
        return self._has_calls or redactor.data(early) is not early

    def outer_span(self) -> tuple[str, str] | None:
        return self._sink.outer_span()

    def opened(self, node: UnfinishedNode) -> None:
        if node is not self._root and not self._has_calls:
            self._has_calls = True
            self._root.attributes[semconv.RUN_COMMAND] = self._command
            if not self._root.ended:
                self._sink.opened(self._root)
        self._sink.opened(node)

    def add(self, run_id: str, node: Node, size: int) -> None:
        self._sink.add(run_id, node, size)

    def gap(self, run_id: str, reason: str) -> None:
        self._sink.gap(run_id, reason)

    def refusal(self) -> str | None:
        return self._sink.refusal()

    def durable(self) -> Waitable | None:
        return self._sink.durable()

    def complete(
        self, run_id: str, root: Node, leaves: Sequence[NodeHash], gap: str | None, size: int
    ) -> None:
        stated = self._root.run.root_attributes(self._command)
        attributes = {**root.attributes, **stated, semconv.RUN_COMMAND: self._command}
        try:
            self._ipc_dir.put_nodes("root", run_id, [replace(root, attributes=attributes)])
            listed = [(leaf.id, leaf.parent_id, leaf.hash.hex()) for leaf in leaves]
            self._ipc_dir.put("ended", {"leaves": listed, "gap": gap})
        except (OSError, PlayheadError) as error:
            warn_once(f"the run will stay incomplete, since `playhead record` is gone: {error}")
