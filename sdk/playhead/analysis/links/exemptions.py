"""Finds legitimate reasons for a missing causal link, so that it is reported as unchecked."""

import re
from collections import Counter
from functools import cached_property

import playhead_semconv as semconv
from playhead.analysis import conversation
from playhead.analysis.links import arguments, normalize, tool_calls
from playhead.analysis.links.normalize import Value
from playhead.analysis.links.pairs import CallPairs
from playhead.analysis.links.quotes import Quote
from playhead.analysis.links.tool_calls import ModelTurn, ToolRequest, ToolUse, ended, started
from playhead.dialects.fields import as_object, as_text
from playhead.envelope.node import EXECUTING_KINDS, Node
from playhead.envelope.recording import Recording

_ANSWERS = re.compile(r"final_?(answer|result|output)|json_?tool_?call|structured_?output", re.I)
_CALL_IN_TEXT = re.compile(
    r"""["'](?:name|tool|action|function)\w{0,9}["']\s*:\s*["']([\w.-]+)|Action:\s*([\w.-]+)"""
    r"|<(?:function|invoke name)=\"?([\w.-]+)|\b(\w+)\("
)
_PAUSES = ("awaiting_approval", "__interrupt__")
_CHOICES = ("toolChoice", "functionCallingConfig")


class Exemptions:
    """Explains missing links in one run. Each `for_` method returns a reason, or "" if none."""

    def __init__(self, recording: Recording, pairs: CallPairs, quotes: list[Quote]) -> None:
        self._recording, self._turns, self._quotes = recording, pairs.turns, quotes
        self._ever_ran = {request.signature[0] for request in pairs.uses}
        self._first_reply = min((ended(turn.node) for turn in self._turns), default=0)

    @cached_property
    def missing_nodes(self) -> str:
        if self._recording.gaps:
            return "the recording has a gap"
        count = self._recording.root.attributes.get(semconv.RUN_NODE_COUNT)
        is_short = count is not None and count != len(self._recording.nodes)
        return "the recording lacks some nodes" if is_short else ""

    def for_not_running(self, request: ToolRequest, quote: Quote | None) -> str:
        """Return a valid reason why a requested tool never ran. `quote` is its result, if any."""
        turn, tool = request.turn, request.signature[0]
        if request.by_provider:
            return "the provider runs this tool itself"
        if self.missing_nodes:
            return self.missing_nodes
        if invalid := arguments.invalid_reason(request):
            return invalid
        if turn.offered and tool not in turn.offered and tool not in self._ever_ran:
            return "the model was not offered such a tool"
        if tool not in self._ever_ran:
            if _ANSWERS.match(request.name) or self._is_structured_output(request, quote):
                return "it carries the model's answer, and is not a tool to run"
            if (turn.node.parent_id, request.id) in self._handoffs and "transfer" in tool:
                return "it hands the conversation to another agent"
        if quote is not None:
            return ""
        if not turn.reply.complete:
            return "the reply broke off"
        if len(turn.reply.messages) > 1:
            return "it is in one of several choices"
        if turn in self._asked_again:
            return "the same prompt was sent again"
        return self._stopped_after(turn)

    def for_running(self, use: ToolUse) -> str:
        """Return a valid reason why a tool ran although no model request for it was found."""
        start = started(use.node)
        if self.missing_nodes:
            return self.missing_nodes
        if start < self._first_reply and (self._inherited[use.tool] or self._resumes):
            self._inherited[use.tool] -= 1
            return "it continues a conversation from before this run"
        if self._unreadable and ended(self._unreadable.node) < start:
            return f"the reply of {self._unreadable.node.selector} cannot be read in full"
        if (turn := self._named_in_text.get(use.tool)) and ended(turn.node) < start:
            return f"{turn.node.selector} may have asked for it in its text"
        return ""

    def for_result(self, quote: Quote) -> str:
        """Return a valid reason why a prompt has a tool result that this run never requested."""
        if quote.is_history:
            return "it is history from before this run"
        if self._unreadable and ended(self._unreadable.node) < started(quote.turn.node):
            return f"the reply of {self._unreadable.node.selector} cannot be read in full"
        return self.missing_nodes

    def _stopped_after(self, turn: ModelTurn) -> str:
        """Return what stopped the agent before its next model call, or "" if nothing did."""
        node = self._parents.get(turn.node.id)
        while node is not None and self._last_turn_under.get(node.id) is turn:
            if node.state == "open":
                return "the run is incomplete"
            if node.attributes.get(semconv.NODE_CONTROL_FLOW) or node.id in self._paused:
                return f"{node.selector} was paused"
            if node.state != "returned":
                return f"{node.selector} ended early"
            node = self._parents.get(node.id)
        if turn is self._turns[-1] and self._recording.status != "ok":
            return "the run ended early"
        return ""

    def _is_structured_output(self, request: ToolRequest, quote: Quote | None) -> bool:
        """Return whether a tool request only carries the model's structured answer.

        It does if `tool_choice` forced it, or if an agent or step returned its arguments.
        """
        given = as_object(request.turn.node.input_data)
        body = as_object(given.get("body")) or given
        choice = [body.get("tool_choice"), body.get("function_call")]
        choice += [as_object(body.get("toolConfig")).get(name) for name in _CHOICES]
        if quote is None and request.name in normalize.leaves(choice):
            return True
        asked = as_object(request.arguments)
        if not asked or (quote and "structured" not in normalize.to_text(quote.content).lower()):
            return False
        members = {(name, normalize.to_text(value)) for name, value in asked.items()}
        is_whole = len(asked) == 1 and any(("", text) in self._returned for _, text in members)
        return is_whole or members <= self._returned

    @cached_property
    def _outputs(self) -> dict[str, Value]:
        nodes = (node for node in self._recording.nodes if node.kind in EXECUTING_KINDS)
        return {node.id: normalize.from_stored(node.output_data) for node in nodes}

    @cached_property
    def _returned(self) -> set[tuple[str, str]]:
        """What agent and step nodes returned, as (field, text) pairs. "" names the whole value."""
        found = set()
        for output in self._outputs.values():
            found.add(("", normalize.to_text(output)))
            inner = output if isinstance(output, list) else as_object(output).values()
            for each in map(as_object, [output, *inner]):
                found |= {(name, normalize.to_text(value)) for name, value in each.items()}
        return found

    @cached_property
    def _handoffs(self) -> set[tuple[str | None, str]]:
        """The (step id, call id) of each call in an Agents SDK step that ended in a handoff."""
        return {
            (node_id, as_text(as_object(item).get("call_id")))
            for node_id, output in self._outputs.items()
            if "handoff" in as_object(output)
            for item in normalize.walk(output.get("items"))
        }

    @cached_property
    def _paused(self) -> set[str]:
        paused = {
            node_id
            for node_id, output in self._outputs.items()
            if as_object(output).keys() & _PAUSES
            or getattr(output, "cls", "") == "DeferredToolRequests"
        }
        # A graph that is interrupted returns, and only its step shows why.
        for node in self._recording.nodes:
            if node.attributes.get(semconv.NODE_CONTROL_FLOW) and node.kind in EXECUTING_KINDS:
                paused.add(node.parent_id or "")
        return paused

    @cached_property
    def _parents(self) -> dict[str, Node | None]:
        by_id = {node.id: node for node in self._recording.nodes}
        parents: dict[str, Node | None] = {}
        for node in self._recording.nodes:
            # A parent starts first, so a file that says otherwise cannot make a loop.
            parents[node.id] = by_id[node.parent_id] if node.parent_id in parents else None
        return parents

    @cached_property
    def _last_turn_under(self) -> dict[str, ModelTurn]:
        last: dict[str, ModelTurn] = {}
        for turn in reversed(self._turns):
            node = self._parents[turn.node.id]
            while node is not None and node.id not in last:
                last[node.id] = turn
                node = None if node.kind == "tool" else self._parents[node.id]
        return last

    @cached_property
    def _asked_again(self) -> set[ModelTurn]:
        """The model calls whose prompt was sent again after they had ended."""
        latest: dict[tuple[str | None, str], ModelTurn] = {}
        found = set()
        for turn in self._turns:
            slot = turn.node.parent_id, normalize.to_text(turn.prompt.messages)
            before = latest.get(slot)
            if before and turn.prompt.messages and ended(before.node) < started(turn.node):
                found.add(before)
            latest[slot] = turn
        return found

    @cached_property
    def _inherited(self) -> Counter[str]:
        """How often each tool is requested in the last assistant message of the first prompt."""
        for message in reversed(self._turns[0].prompt.messages):
            if message.get("role") == "assistant":
                asked = conversation.parts([message], "tool_call")
                return Counter(tool_calls.tool_key(as_text(call.get("name"))) for call in asked)
        return Counter()

    @cached_property
    def _resumes(self) -> bool:
        """Whether the first prompt has tool results without their calls, which the API stores."""
        return any(quote.turn is self._turns[0] and not quote.label[1] for quote in self._quotes)

    @cached_property
    def _unreadable(self) -> ModelTurn | None:
        """The first model call that succeeded but whose reply cannot be parsed."""
        for turn in self._turns:
            node = turn.node
            is_chat = node.attributes.get(semconv.GEN_AI_OPERATION_NAME) != "embeddings"
            if is_chat and node.state == "returned" and not node.failed:
                is_error = semconv.ERROR_TYPE in node.attributes
                if not (turn.reply.messages or is_error) and (turn.offered or turn.prompt.messages):
                    return turn
        return None

    @cached_property
    def _named_in_text(self) -> dict[str, ModelTurn]:
        found: dict[str, ModelTurn] = {}
        for turn in self._turns:
            for names in () if turn.requests else _CALL_IN_TEXT.findall(turn.text):
                found.setdefault(tool_calls.tool_key("".join(names)), turn)
        return found
