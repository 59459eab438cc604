"""Plans which layers to run live, and how many live calls each of their runs may make."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from playhead.envelope.node import EXECUTING_KINDS, KINDS, Node
from playhead.envelope.recording import Recording
from playhead.envelope.selectors import Selector
from playhead.replayer.options import InvalidOptionError, Options

LAYERS = ("model", "tools", "entropy")
DEFAULT_CAP = 200


@dataclass(frozen=True)
class Layer:
    """A source of variation (model, tools or entropy), and the replay options that run it live."""

    name: str
    options: Options
    expected: int
    """How many live calls a run makes if it follows the recording."""

    @property
    def allowed(self) -> int:
        return self.options.most_live or 0


@dataclass(frozen=True)
class VaryPlan:
    """What `playhead vary` will run. `cap` is the most live calls that it may make in total."""

    recording: Recording
    runs: int
    """How many runs each layer gets."""
    control: Options
    """The options of the control replay, in which nothing is live."""
    layers: tuple[Layer, ...]
    skipped: dict[str, str]
    """The layers that have nothing to run live, each with the reason."""
    cap: int

    @property
    def max_live_calls(self) -> int:
        return self.runs * sum(layer.allowed for layer in self.layers)


def make_plan(
    recording: Recording, runs: int, given: Options, layers: Sequence[str], cap: int | None
) -> VaryPlan:
    """Plan `runs` runs of each of `layers` (all, if empty), within `cap` live calls.

    `given.live` names the tools to run live, and may narrow the model layer to some of its calls.
    Raises InvalidOptionError if the options cannot be carried out.
    """
    for unknown in (name for name in layers if name not in LAYERS):
        raise InvalidOptionError(f"--layer takes model, tools or entropy, not {unknown!r}.")
    if recording.status == "incomplete" and not recording.foreign:
        raise InvalidOptionError(
            f"Run {recording.id[:12]} is incomplete, so it has no outcome to compare with. "
            "Name a run that came to its end."
        )
    named, fallback = _selectors(given.live, "--live"), _selectors(given.fallback, "--fallback")
    for selector in named:
        _require_reachable(recording, selector, named)
    models = [each for each in named if each.kind == "llm"]
    freed = {
        "model": models or [Selector("llm")],
        "tools": [each for each in named if each not in models],
        "entropy": [],
    }
    control = replace(given, live=(), fallback=())
    chosen, skipped = [], {}
    for name in (name for name in LAYERS if name in layers or not layers):
        if reason := _nothing_to_free(recording, name, freed[name]):
            if layers:
                raise InvalidOptionError(f"The layer {name} cannot be freed: {reason}")
            skipped[name] = reason
            continue
        spare = [each for each in fallback if each not in freed[name]]
        options = replace(
            control,
            live=tuple(map(str, freed[name])),
            fallback=tuple(map(str, spare)),
            fresh_entropy=name == "entropy",
            varying=True,
        )
        calls = sum(1 for _ in _live_calls(recording, [*freed[name], *spare]))
        chosen.append(Layer(name, options, max(calls, bool(spare))))
    if not chosen:
        raise InvalidOptionError(f"There is nothing to free. {' '.join(skipped.values())}")
    shared = _with_call_limits(chosen, runs, cap)
    return VaryPlan(recording, runs, control, shared, skipped, DEFAULT_CAP if cap is None else cap)


def _selectors(texts: Sequence[str], option: str) -> list[Selector]:
    """Parse the selectors of an option. A bare name means a tool."""
    found = [
        Selector.parse(text if ":" in text or text.split("#")[0] in KINDS else f"tool:{text}")
        for text in texts
    ]
    for selector in (each for each in found if each.kind in EXECUTING_KINDS):
        raise InvalidOptionError(
            f"{option} names {selector}, which always runs. Name a call inside it."
        )
    return found


def _require_reachable(recording: Recording, selector: Selector, named: list[Selector]) -> None:
    nodes = selector.require(recording.nodes, "--live")
    same_layer = [each for each in named if (each.kind == "llm") == (selector.kind == "llm")]
    reached = {node.id for node in _live_calls(recording, same_layer)}
    if not any(node.id in reached for node in nodes):
        raise InvalidOptionError(
            f"{nodes[0].title} would not run live, since it is inside a call that is replayed. "
            "`playhead show` gives the tree. Name the call around it with --live."
        )


def _nothing_to_free(recording: Recording, layer: str, freed: list[Selector]) -> str:
    if layer == "model" and not any(_live_calls(recording, freed)):
        where = " outside its tools" if recording.select("llm") else ""
        return f"The run calls no model{where}."
    if layer == "tools" and not freed:
        return "No tool was named with --live."
    if layer == "entropy" and recording.foreign:
        return "These spans hold no clock or random values, so those are fresh in every layer."
    draws = (draws for node in recording.nodes for draws in node.entropy)
    if layer == "entropy" and all(each.source == "input" for each in draws):
        return "The run reads no clock and no random value."
    return ""


def _live_calls(recording: Recording, selectors: Sequence[Selector]) -> Iterator[Node]:
    """Yield the recorded calls that would run live under `selectors`, except those inside stubs."""
    named = {node.id for each in selectors for node in each.pick(recording.nodes)}
    pending = [recording.root]
    while pending:
        node = pending.pop()
        children = recording.children(node)
        if node.id in named:
            yield node
            requests = [child for child in children if child.kind == "http"]
            named.update(child.id for child in requests)
            pending += [x for x in children if not (node.kind == "llm" and x in requests[:1])]
        elif node.kind in EXECUTING_KINDS:
            pending += children


def _with_call_limits(layers: list[Layer], runs: int, cap: int | None) -> tuple[Layer, ...]:
    """Return the layers, each with a limit on live calls per run, so that all stay within `cap`."""
    expected = sum(layer.expected for layer in layers)
    most = DEFAULT_CAP if cap is None else cap
    if runs * expected > most:
        fewer = f", or lower -n to {most // expected}" if most >= expected else ""
        raise InvalidOptionError(
            f"With -n {runs}, runs that go as recorded make {runs * expected} live calls, and the "
            f"cap is {most}. Nothing was run. Raise --max-calls{fewer}."
        )

    def allowed(layer: Layer) -> int:
        share = layer.expected and most * layer.expected // (runs * expected)
        # By default, allow for retries and extra calls. An explicit cap may allow more.
        return min(share, 2 * layer.expected + 2) if cap is None else share

    return tuple(replace(x, options=replace(x.options, most_live=allowed(x))) for x in layers)
