"""The front of the replayer: receives each call that the program makes, and decides its answer."""

from __future__ import annotations

import os

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.boundary.database import Query
from playhead.boundary.lanes import current_lane, running_task
from playhead.boundary.scope import NULL_SCOPE, Call, CallScope, ChildContext, Scope, inside
from playhead.envelope.node import SINCE_FORMAT_2, Node
from playhead.envelope.recording import Recording
from playhead.envelope.statements import TRANSACTION_VERBS, summary_of
from playhead.recorder import run_metadata, skip_rules
from playhead.recorder.capture.input import CapturedCall
from playhead.recorder.open_node import OpenNode, RunEndedError
from playhead.replayer.divergence import Finding
from playhead.replayer.live_calls import LiveCalls
from playhead.replayer.matching.call_matcher import CallMatcher, IncomingCall
from playhead.replayer.matching.live_model_ids import IdMap
from playhead.replayer.matching.pseudonym_alignment import without_pseudonyms
from playhead.replayer.network.hosts import Unreachable
from playhead.replayer.node import NodeOwner, ReplayedNode
from playhead.replayer.options import InvalidOptionError
from playhead.replayer.startup import StartupMatcher, StartupState
from playhead.replayer.state import ReplayState
from playhead.replayer.stray_calls import StrayCalls
from playhead.replayer.stubs.injection import Injector
from playhead.replayer.unmatched import LateCall, UnmatchedCall


class Replayer(NodeOwner):
    """Replays one recording. It is also the scope of the replay's block, outside the root node.

    Args:
        state: The recording, the options, and all that the replay has found so far.
        matcher: Chooses the recorded node that answers each call.

    Run the program in the scope that `open` returns. Then `verdict.conclude` returns the `Report`,
    and `state.finding` is the divergence, if there was one.

    One call takes these steps, of which `admit` does the first five:

    1. Capture: its input is encoded and redacted, as it was when recorded.
    2. Match: `matcher` chooses a recorded node, or lets the call run live, or finds a divergence.
    3. Inject: an override or a fault replaces the recorded answer, if the options ask for that.
    4. Check: a call that is to run live must pass `LiveCalls`.
    5. Register: the call becomes a `ReplayedNode`, with a stub unless its code has to run.
    6. Serve: the hook waits for the node's turn, and takes the answer from the stub.
    7. Compare: if its code ran, the node compares its outcome with the recorded one.
    """

    def __init__(self, state: ReplayState, matcher: CallMatcher) -> None:
        self.state, self.isolation, self.matcher = state, state.isolation, matcher
        self.format = state.recording.format
        self.injector = Injector(state.matching, state.schedule)
        self.stray_calls = StrayCalls(state, self)
        self.root_form = state.recording.form
        self.main = self
        self.startup: Replayer | None = None
        """The replayer of the start-up runs, once it is needed. Its `main` is this one."""
        self._id_map, self._live_calls = IdMap(state.recording), LiveCalls(state)
        self._skipped_urls = state.options.skipped_urls(state.recording)
        self._expects_run_block = self.root_form == "block"

    def open(self) -> Scope:
        """Return the scope to run the program in, which for a block or command is the root node."""
        recording = self.state.recording
        if recording.is_inbound:
            return self.setup_scope()
        if self.root_form == "function":
            return self
        root = self.admit(None, Call("agent", recording.name, {}, tags=recording.tags))
        if (turn := self.state.pacer.turn(recording.root.start)) is not None:
            turn.wait()
        root.begin()
        return root

    def setup_scope(self) -> Scope:
        main = self.main
        if self.format == 1:
            return self
        with main.state.run.lock:
            if main.startup is None:
                with inside(NULL_SCOPE):
                    state = StartupState(main.state)
                    is_whole = main.state.recording.form not in ("function", "block")
                    matcher = StartupMatcher(state.matching, is_whole=is_whole)
                    main.startup = Replayer(state, matcher)
                    main.startup.main = main
                    main.startup.open()
        assert main.startup.state.root is not None
        return main.startup.state.root

    def admit(self, parent: ReplayedNode | None, call: Call) -> OpenNode:
        """Return the node for a call that is made inside `parent`, or raise if it diverges."""
        state = self.state
        state.check()
        if parent is not None and parent is state.root and self._claim_run_block(call):
            return parent
        captured = state.capture(call, parent)  # Step 1.
        lane = current_lane().path_in(parent.id) if parent else ""
        with state.run.lock:
            above, is_inside_live = (parent.choice, parent.is_live) if parent else (None, False)
            as_recorded = self._id_map.with_recorded_ids(captured)
            incoming = IncomingCall(as_recorded, above, lane, is_inside_live, call)
            choice = self.matcher.choose(incoming)  # Step 2.
            if isinstance(choice, Finding):
                return self._unmatched(parent, call, captured, choice.at(callers.call_site()))
            if state.options.varying:
                choice = self._id_map.with_live_ids(choice)
            try:
                choice = self.injector.apply(choice, call, state.run.redactor)  # Step 3.
            except InvalidOptionError as error:
                state.reject_option(error, captured.kind)
            if choice.source == "live":
                self._live_calls.check(call, captured, parent, choice.recorded)  # Step 4.
            node = ReplayedNode(self, parent, call, choice)  # Step 5.
            try:
                node.register()
            except RunEndedError:
                self.enter_after(call, parent)
            if (recorded := choice.recorded) is not None:
                state.matching.index.used.add(recorded.id)
                if recorded.kind == "db" and not recorded.trusted:
                    state.has_served_untrusted_rows = True
                    self.main.state.has_served_untrusted_rows = True
                state.counterparts[node.id] = recorded
                state.matching.comparison.note_opaque(recorded, captured.data, "input")
                self.injector.on_admitted(choice)
            if parent is None:
                state.set_root(node)
                node.attributes.update(self._root_attributes(call))
        if call.at_hand is not None and recorded is not None:
            state.privacy.bind_result(call.at_hand, recorded, state.run.redactor)
        return node

    def review(self, result: Recording) -> list[Node]:
        """Return the recorded nodes that were left unused, and fail if that is not allowed."""
        state, unused = self.state, self.matcher.unused()
        # If the root newly raised, report that error: the unused nodes are only its effect.
        crashed = result.root.state == "raised" and state.recording.root.state != "raised"
        if unused and state.options.strict and not crashed:
            state.fail(state.matching.explain.unused(unused))
        return unused

    def _unmatched(
        self, parent: ReplayedNode | None, call: Call, captured: CapturedCall, finding: Finding
    ) -> UnmatchedCall:
        """Diverge, or return a node that waits first, in case the call is about to be cancelled."""
        state, schedule = self.state, self.state.schedule
        where = parent and parent.recorded and (parent.recorded.id, parent.lane_path())
        if parent is not None and where in schedule.late_lanes:
            return LateCall(state, parent, call, captured, finding)
        is_racing = running_task() is not None and (schedule.concurrent or schedule.timers)
        # While it waits the other tasks go on, and a live one must not act on a failed replay.
        if parent is None or not is_racing or state.options.live or state.options.fallback:
            state.diverge(finding)
        state.unmatched.append(node := UnmatchedCall(state, parent, call, captured, finding))
        return node

    def _root_attributes(self, call: Call) -> dict[str, object]:
        stored = self.state.recording.root.attributes
        names = semconv.RUN_ROOT, semconv.RUN_SKIP, semconv.RUN_PROTOCOL
        kept = {key: stored[key] for key in names if key in stored}
        return {**run_metadata.of_root(call), **kept}

    def _claim_run_block(self, call: Call) -> bool:
        """Whether `call` first enters the recorded `run()` block, which `open` made the root."""
        if not self._expects_run_block or call.tags is None:
            return False
        state = self.state
        root, index, bindings = state.recording.root, state.matching.index, state.privacy.bindings
        name = state.run.redactor.text(call.name)
        if without_pseudonyms(name) != without_pseudonyms(root.name):
            return False
        inner = ((node.kind, node.name, node.input_data) for node in index.children(root))
        if ("agent", root.name, {}) in inner:
            return False
        proposal = bindings.by_position(root.name, name)
        if bindings.apply(name, proposal) != root.name:
            return False
        bindings.bind(proposal, root, "name")
        self._expects_run_block = False
        if len(index.used) == 1:
            state.entropy.rewind()  # What the block read before the run was not recorded.
        return True

    # The other callbacks of `NodeOwner`.

    def is_unrecorded(self, call: Call) -> bool:
        return call.kind in SINCE_FORMAT_2 and self.format == 1

    def enter_after(self, call: Call, node: OpenNode | None) -> CallScope | None:
        state = self.state
        if state.run.pid != os.getpid():
            recorded = node and state.counterparts.get(node.id)
            origin = f"{recorded.id if recorded else ''}/fork"
            return state.child_setup.started_by(origin, is_live=False).scope().enter(call)
        finding = state.matching.explain.after_the_end(state.capture(call, None))
        state.refuse(finding.at(callers.call_site()), current_lane())

    def on_node_ended(self, node: ReplayedNode, ended: Node) -> None:
        if node.source == "live" and self.state.options.varying:
            self._id_map.learn(ended, node.recorded)
        if self.state.schedule.has_injections:
            self.injector.on_ended(node.choice, node, ended)

    # What a `Scope` does outside the root node.

    def enter(self, call: Call) -> CallScope | None:
        state, root = self.state, self.state.root
        was_faulted = root is not None and root.ended and root.source == "fault"
        if was_faulted and not (state.matching.index.used or state.closed):
            state.begin_run()  # The run is one call, and this is its retry.
        is_open = not state.closed and state.run.pid == os.getpid()
        if is_open and self._surrounds_the_run(call):
            return self.setup_scope().enter(call)
        if is_open and state.root is None:
            return None if self.is_unrecorded(call) else self.admit(None, call)
        return self.enter_after(call, None)

    def _surrounds_the_run(self, call: Call) -> bool:
        """Whether this is a query before the agent is called, or ends a transaction after it."""
        state, query = self.state, call.input
        is_an_agent = self.root_form == "function" and state.recording.root.kind != "db"
        if not (isinstance(query, Query) and is_an_agent and self.format > 1):
            return False
        return state.root is None or summary_of(query.statement) in TRANSACTION_VERBS

    @property
    def unwinding(self) -> bool:
        return self.state.unwinding

    def child_context(self) -> ChildContext:
        return self.state.child_setup

    def skips(self, url: str) -> bool:
        return skip_rules.matches(self._skipped_urls, url)

    def skipped_scope(self, url: str) -> Scope:
        shown = self.state.run.redactor.url(url).partition("?")[0]

        def note(host: str) -> None:
            self.state.note(
                f"A request to {shown} is skipped, and found no network. "
                f"{self.state.options.spell('allow_hosts', host)} would let it through."
            )

        return Unreachable(self, self.isolation.hosts, note)
