"""The files through which `playhead record` and `replay` talk to the process that they start."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from playhead.boundary.scope import NULL_SCOPE, inside
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead.recorder.spans import codec
from playhead_exporter import otlp

VARIABLE = "PLAYHEAD_COMMAND"
STARTUP = str(Path(__file__).parents[1] / "process" / "startup")
"""The folder to put on `PYTHONPATH` so that Python loads Playhead at startup."""
RULES_VARIABLE = "PLAYHEAD_COMMAND_RULES"
"""The environment variable with the redaction rules. A file could leak personal data in them."""


@dataclass(frozen=True)
class IpcDirectory:
    """A private temporary folder, one file per message. `sitecustomize.py` repeats some names."""

    folder: Path

    def put(self, name: str, data: Any) -> None:
        draft = self.folder / f"{name}.{os.getpid()}"
        with inside(NULL_SCOPE):  # Otherwise a replay would divert the write.
            draft.write_text(json.dumps(data))
            draft.replace(self.folder / name)

    def get(self, name: str) -> Any:
        """Return the JSON message `name`, or None. An object's list values become tuples."""
        try:
            return json.loads((self.folder / name).read_text(), object_hook=_with_tuples)
        except FileNotFoundError:
            return None

    def put_nodes(self, name: str, run_id: str, nodes: Iterable[Node]) -> None:
        with inside(NULL_SCOPE):
            made = (codec.to_span(run_id, node) for node in nodes)
            otlp.write_spans(made, self.folder / name, "otlp-proto")

    def get_nodes(self, name: str, *, trusted: bool = False) -> list[Node]:
        path = self.folder / name
        found = otlp.read_spans(path) if path.exists() else ()
        return [codec.from_span(span, trusted=trusted) for span in found]

    def put_recordings(self, name: str, recordings: Sequence[Recording]) -> None:
        for index, each in enumerate(recordings):
            self.put_nodes(f"{name}-{index}", each.id, each.nodes)
        self.put(name, [[each.id, each.gaps, each.signer, each.trusted] for each in recordings])

    def get_recordings(self, name: str) -> list[Recording]:
        return [
            Recording.of(id, self.get_nodes(f"{name}-{index}", trusted=trusted), gaps, signer)
            for index, (id, gaps, signer, trusted) in enumerate(self.get(name))
        ]

    def claim(self) -> bool:
        """Try to become the command's main Python process, and return whether this process is.

        The first process to call this wins, and still does after an `exec`.
        """
        path, pid = self.folder / "claim", str(os.getpid())
        try:
            with path.open("x") as file:
                file.write(pid)
        except FileExistsError:
            return path.read_text() == pid
        return True


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(each) if isinstance(each, list) else each for name, each in fields.items()}
