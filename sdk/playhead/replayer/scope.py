"""Handles what hooks ask a replay besides calls: connections, credentials and variables."""

from __future__ import annotations

from collections.abc import Mapping

from playhead.boundary.http import HttpRequest
from playhead.boundary.lanes import current_lane
from playhead.replayer.divergence import Finding
from playhead.replayer.inputs.pickles import only_builds_a_value
from playhead.replayer.isolation import IsolatedScope
from playhead.replayer.live_calls import require_credentials
from playhead.replayer.state import ReplayState


class ReplayScope(IsolatedScope):
    """The `Scope` methods that `Replayer` and `ReplayedNode` share."""

    state: ReplayState

    def check(self) -> None:
        self.state.check()

    def check_network(self, host: str, port: int | None, client: str = "") -> None:
        if self.is_live or self.isolation.hosts.allow(host, port):
            self.state.refuse_served_address(self.state.variables.source_of(host, port))
        super().check_network(host, port, client)

    def check_unpickling(self, module: str, name: str) -> None:
        state = self.state
        if state.has_served_untrusted_rows and not only_builds_a_value(module, name):
            line = f"A pickle names {module}.{name}, and may come from this untrusted recording."
            advice = "Add its signer to playhead.keys, if you trust them to run code here."
            state.refuse_access((line,), advice)

    def check_credentials(self, request: HttpRequest) -> None:
        require_credentials(self.state, request, None)

    def read_variable(self, name: str, from_file: str | None = None) -> None:
        if not self.state.closed:
            self.state.variables.read(name, from_file, self.state.run.redactor)

    def recorded_variable(self, name: str) -> str | None:
        return self.state.variables.recorded.get(name)

    def child_environment(self, *, is_python: bool) -> Mapping[str, str | None]:
        served = dict.fromkeys(self.state.variables.served)
        return {**self.state.child_setup.environment(joins=False), **served}

    def unchecked(self, what: str) -> None:
        self.state.matching.comparison.unchecked[what] = None

    def incompatible(self, reason: str) -> None:
        root = self.state.recording.root
        lines = (f"Replay cannot go on, because {reason}.", "A tool might run for real.")
        advice = "Install a version that docs/reference/frameworks.md lists, or upgrade Playhead."
        self.state.refuse(Finding(root.selector, root.title, lines, (advice,)), current_lane())
