"""Puts each kind of divergence into words: what happened, where, and what to do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import playhead_semconv as semconv
from playhead.boundary.scope import Call
from playhead.envelope.difference import Difference, path_text, printable
from playhead.envelope.node import EXECUTING_KINDS, GENERATOR_SHAPES, Node
from playhead.envelope.recording import Recording
from playhead.envelope.remarks import RemarkKind, by_name
from playhead.envelope.selectors import selector_prefix
from playhead.envelope.statements import one_line, statement_of
from playhead.envelope.truncate import first_few
from playhead.recorder import run_metadata
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.divergence import Finding
from playhead.replayer.matching.node_index import NodeIndex
from playhead.replayer.options import Options

_MAX_LISTED = 4
_REMARKS: dict[str | int, RemarkKind] = {"checks": "check", "notes": "note"}

ONLY_REORDERED = "Only the order differs."
CLEAN_EXITS = ("SystemExit", "SystemExit: 0", "SystemExit: None")
"""The error texts of a program that exited with success."""


@dataclass(frozen=True)
class Explainer:
    """Builds the `Finding` for each divergence. Its advice uses flags or keyword arguments."""

    recording: Recording
    options: Options
    index: NodeIndex

    def unmatched(self, parent: Node | None, call: CapturedCall, lane: str) -> Finding:
        """Explain why no unused child of the recorded node `parent` answers a call."""
        if (expected := self.index.find_next(parent, call, lane)) is not None:
            return self.changed_input(expected, call)
        siblings = self.index.children(parent)
        unused = [node for node in siblings if node.id not in self.index.used]
        same_name = [node for node in siblings if (node.kind, node.name) == (call.kind, call.name)]
        if parent is None:
            root = self.recording.root
            lines = [f"The recording is of {root.title}, so the block must call that first."]
            return self.new_call(call, lines, advice=False)
        if parent.state == "open" and not parent.late and not unused:
            return stopped_at(parent, "", f"before this call of {_call_title(call)}")
        if same_name:
            same = [node for node in same_name if self.index.difference(node, call) is None]
            lines = [
                f"This call is one too many: it was recorded {_times(same_name)}, and "
                f"{(same or same_name)[-1].title} was already used."
            ]
        else:
            lines = [f"No such call was recorded in {parent.title}."]
        path = ""
        if unused:
            following = next((node for node in unused if node.lane == lane), unused[0])
            lines.append(f"The next recorded call there is {following.title}.")
            difference = self.index.difference(following, call)
            # Their names come from their inputs, so this may well be the recorded call, changed.
            if following.kind == call.kind and call.kind in ("http", "db") and difference:
                lines += self.differs(difference, path := _input_path(difference, call.kind))
        if call.kind != "db":
            return self.new_call(call, lines)
        lines += [] if path == "statement" else [_statement_line(call.data.get("statement"))]
        return replace(self.new_call(call, lines), path=path)

    def new_call(self, call: CapturedCall, lines: list[str], advice: bool = True) -> Finding:
        """Return the finding for a call that was not recorded. `lines` say what is known of it."""
        hints = self._advise_skipping(call.attributes) if advice and call.kind == "http" else []
        name = selector_prefix(call.kind, call.name)
        if advice:
            hints.append("If the program is meant to make this call, record the run again.")
            hints += self.advise_answering(name, call.kind, call.name)
        return Finding(name, _call_title(call), (*lines,), (*hints,), unrecorded=True)

    def after_the_end(self, call: CapturedCall) -> Finding:
        root = self.recording.root
        line = f"This call is outside the recorded run: {root.title} was already used."
        advice = "Make the call outside the replay, or inside the agent and record the run again."
        name = selector_prefix(call.kind, call.name)
        return Finding(name, _call_title(call), (line,), (advice,), unrecorded=True)

    def changed_input(self, node: Node, call: CapturedCall) -> Finding:
        difference = self.index.difference(node, call, masks=True)
        difference = difference or Difference((), node.input_data, call.data)
        path = _input_path(difference, node.kind)
        advice = [self.advise_serving()]
        if node.kind not in EXECUTING_KINDS:
            advice.append(self.advise_live(node.selector))
            advice += self.advise_answering(node.selector, node.kind, node.name)
        if node.kind == "http":
            advice += self._advise_skipping(call.attributes)
        lines = self.differs(difference, path or "The input")
        if node.kind == "db" and path != "statement":
            lines.append(_statement_line(statement_of(node)))
        needs_answer = node.kind not in EXECUTING_KINDS
        return Finding(
            node.selector, node.title, (*lines,), (*advice,), path=path, unrecorded=needs_answer
        )

    def changed_outcome(self, recorded: Node, now: Node, difference: Difference) -> Finding:
        path, site = path_text(difference.path), now.site
        kind = _REMARKS.get(difference.path[0])
        if now.late:
            lines = ["It was still at work when the run ended. In the recording it had finished."]
        elif difference.path[0] in ("error", "cancelled") or recorded.failed != now.failed:
            lines = [
                f"In the recording it {_describe_ending(recorded)}.",
                f"Now it {_describe_ending(now)}.",
            ]
            if kind is not None:
                lines += self._changed_remark(kind, recorded, now, difference)[0]
            elif recorded.error_text == now.error_text:
                lines += self.differs(difference, path)
        elif kind is not None:
            lines, site = self._changed_remark(kind, recorded, now, difference)
        elif now.partial and len(now.chunk_marks) < len(recorded.chunk_marks):
            read, before = (len(n.chunk_marks) - (n.shape == "exchange") for n in (now, recorded))
            lines = [f"The program read {read} chunks of it. In the recording it read {before}."]
        else:
            lines = self.differs(difference, path)
        advice = self.advise_reporting()
        return Finding(recorded.selector, recorded.title, (*lines,), (advice,), site, path)

    def _changed_remark(
        self, kind: RemarkKind, recorded: Node, now: Node, difference: Difference
    ) -> tuple[list[str], str]:
        """Return the lines that describe a changed note or check, and its file and line."""
        before, after = by_name(recorded.remarks, kind), by_name(now.remarks, kind)
        differing = (name for name in before | after if before.get(name) != after.get(name))
        name = str(difference.path[1]) if len(difference.path) > 1 else next(differing)
        old, new = before.get(name, []), after.get(name, [])
        made = (r for r in (*now.remarks, *recorded.remarks) if (r.kind, r.name) == (kind, name))
        site = next((remark.site for remark in made), now.site)
        subject = f'The {kind} "{name}"'
        if not new:
            how = f"it {_describe_checks(old)}" if kind == "check" else "it was made"
            return [f"{subject} was skipped. In the recording {how}."], site
        if not old:
            return [f"{subject} is new: it is not in the recording."], site
        if kind == "check":
            how = f"{_describe_checks(new)}. In the recording it {_describe_checks(old)}"
            return [f"{subject} {how}."], site
        if len(old) != len(new):
            return [f"{subject} was made {_times(new)}. In the recording: {_times(old)}."], site
        # Notes are compared in sorted order, so those that both sides have may be out of step.
        removed, added = [n for n in old if n not in new], [n for n in new if n not in old]
        if len(old) > 1 and removed and added:
            difference = Difference((), removed[0], added[0])
        return self.differs(difference, subject), site

    def unused(self, nodes: list[Node]) -> Finding:
        first, rest = nodes[0], [node.selector for node in nodes[1:]]
        lines = ["This recorded node was left unused: the program did not make the call."]
        if first.kind == "db":
            lines.append(_statement_line(statement_of(first)))
        if rest:
            lines.append(f"Also unused: {first_few(rest, _MAX_LISTED)}.")
        advice = [f"To allow that, pass {self.options.spell('match', 'order')}."]
        if first.parent_id is None and self.options.as_flags:
            advice = ["After `--`, give a command that gets as far as calling it."]
        elif first.parent_id is None:
            advice = ["Call it inside the replay, or use replay.run()."]
        elif first.kind == "http":
            advice += self._advise_skipping(first.attributes, first.selector)
        return Finding(first.selector, first.title, (*lines,), (*advice,), first.site)

    def cannot_serve(self, node: Node, *lines: str, site: str = "") -> Finding:
        """Explain that a call matched `node`, whose answer cannot be served. `lines` say why."""
        advice = self.advise_live(node.selector), self._advise_override(node.selector)
        return Finding(node.selector, node.title, lines, advice, site)

    def differs(self, difference: Difference, subject: str) -> list[str]:
        """Return the lines that show both sides of a difference. `subject` names the value."""
        lines = [f"{subject} differs from the recording:", *both_sides(difference)]
        seed = self.recording.root.attributes.get(semconv.RUN_HASH_SEED)
        if difference.only_reordered and (seed is None or seed != run_metadata.hash_seed()):
            remedy = "Sort it" if seed is None else f"Run with PYTHONHASHSEED={seed}, or sort it"
            lines.append(
                f"{ONLY_REORDERED} If it comes from a set, it depends on PYTHONHASHSEED, "
                f"which `playhead record` and `playhead replay` keep the same. {remedy}."
            )
        return lines

    def advise_live(self, selector: str) -> str:
        return f"To make this call for real, pass {self.options.spell('live', selector)}."

    def advise_serving(self) -> str:
        return f"To keep serving the recorded answers, pass {self.options.spell('match', 'order')}."

    def advise_reporting(self) -> str:
        order = self.options.spell("match", "order")
        return f"To have this reported, and not fail the replay, pass {order}."

    def advise_answering(self, selector: str, kind: str, name: str) -> list[str]:
        """Suggest `fallback=` and, if it can apply, `override=` for a call that has no answer."""
        prefix = selector_prefix(kind, name)
        fallback = self.options.spell("fallback", prefix)
        advice = [f"To run it where nothing matches, pass {fallback}."]
        known = any(selector_prefix(n.kind, n.name) == prefix for n in self.recording.nodes)
        if known and kind not in EXECUTING_KINDS:
            advice.append(self._advise_override(selector))
        return advice

    def _advise_override(self, selector: str) -> str:
        return f"To give the answer yourself, pass {self.options.spell('override', selector)}."

    def _advise_skipping(self, attributes: Mapping[str, Any], selector: str = "") -> list[str]:
        url = str(attributes.get(semconv.URL_FULL, "")).partition("?")[0]
        spell = self.options.spell
        ignore = spell("ignore", selector) if selector else spell("ignore")
        return [
            "If the request is incidental, such as a download into a cold cache, leave it out "
            f"with {spell('skip', url)}.",
            f"To leave a recorded node or a path out of the comparison, pass {ignore}.",
        ]


def stopped_at(node: Node, site: str, where: str = "while this call was at work") -> Finding:
    """Return the finding for a replay that has reached the end of an incomplete recording."""
    line = f"The run is incomplete: its recording breaks off {where}. Replay stopped there."
    finding = Finding(node.selector, node.title, (line,), site=site, unrecorded=True)
    return replace(finding, heading="Replay of an incomplete run stopped at")


def opted_out(call: Call, site: str) -> Finding:
    """Return the finding for a call inside `playhead.off()`, which has no recorded answer."""
    name = selector_prefix(call.kind, call.name)
    line = "This call is inside playhead.off(), so it has no recorded answer. It was not made."
    advice = "Put playhead.off() around the whole run, or inside a @playhead.tool."
    return Finding(name, name, (line,), (advice,), site, unrecorded=True)


def both_sides(difference: Difference) -> tuple[str, str]:
    recorded, now = difference.lines()
    return f"  recorded  {recorded}", f"  now       {now}"


def _statement_line(statement: object) -> str:
    return f"The statement is: {printable(one_line(str(statement)))}"


def _times(items: Sequence[object]) -> str:
    return "once" if len(items) == 1 else f"{len(items)} times"


def _describe_checks(checks: Sequence[object]) -> str:
    if len(checks) > _MAX_LISTED:
        failed = [str(place) for place, passed in enumerate(checks, 1) if not passed]
        places = f" (number {', '.join(failed[:_MAX_LISTED])})" if failed else ""
        return f"failed {len(failed)} of {len(checks)} times{places}"
    return ", then ".join("passed" if passed else "failed" for passed in checks)


def _call_title(call: CapturedCall) -> str:
    prefix = selector_prefix(call.kind, call.name)
    if ":" in prefix:
        return prefix
    model = call.attributes.get(semconv.GEN_AI_REQUEST_MODEL)
    return f"{prefix} ({call.name} {model})" if model else f"{prefix} ({call.name})"


def _input_path(difference: Difference, kind: str) -> str:
    path = difference.path
    in_body = kind == "llm" and len(path) > 1 and path[0] == "body"
    return path_text(path[1:] if in_body else path)


def _describe_ending(node: Node) -> str:
    if node.state == "raised":
        return f"raised {node.error_text[:300]}"
    if node.state == "cancelled":
        return "was cancelled"
    if node.state == "closed":
        return "was left before its end"
    return "ran to its end" if node.shape in GENERATOR_SHAPES else "returned"
