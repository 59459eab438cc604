"""The cause where the same request got another answer from outside the program."""

from __future__ import annotations

from dataclasses import replace

import playhead_semconv as semconv
from playhead.analysis.diff import replies
from playhead.analysis.diff.calls import Call
from playhead.analysis.diff.events import Event
from playhead.analysis.diff.result import Cause, Finding

_Doubts = tuple[tuple[Cause, str], ...]
_SUBSTITUTES = {"fault": "an injected fault", "override": "an override"}


def outside(call: Call) -> Cause:
    """The cause to name when this call misbehaves."""
    return "infrastructure" if call.node.kind == "llm" else "environment"


def explain(event: Event) -> Finding:
    a, b = event.a, event.b
    if a is None or b is None or event.sort == "retry":
        run, call = ("A", a) if a else ("B", event.call)
        line = f"In {run}, {call.node.selector} failed with {failure(call)}, and a retry got past."
        finding = Finding(outside(call), (line,))
    elif a.node.kind == "llm":
        finding = _model(a, b)
    else:
        finding = _environment(a, b)
    substituted = (
        f"{run} is a replay, and this result is {_SUBSTITUTES[call.node.source]}."
        for run, call in (("A", a), ("B", b))
        if call and call.node.source in _SUBSTITUTES
    )
    return replace(finding, evidence=(*finding.evidence, *substituted))


def failure(call: Call) -> str:
    status = call.node.attributes.get(semconv.HTTP_RESPONSE_STATUS_CODE)
    kind = call.node.attributes.get(semconv.ERROR_TYPE)
    if call.node.error_text or not status:
        return call.node.error_text[:200] or str(kind or "an error")
    return f"HTTP {status}" + (f" ({kind})" if kind and kind != str(status) else "")


def _failures(a: Call, b: Call) -> list[str]:
    runs = (("A", a), ("B", b))
    return [f"In {run} it failed with {failure(call)}." for run, call in runs if call.failed]


def _environment(a: Call, b: Call) -> Finding:
    evidence = [f"{a.node.selector} had the same input in both runs, and another result."]
    doubts: list[tuple[Cause, str]] = []
    read = [{d.source: d.values for d in call.node.entropy} for call in (a, b)]
    if sources := [name for name, drawn in read[0].items() if read[1].get(name, drawn) != drawn]:
        doubts.append(("entropy", f"The call itself read {sources[0]}, and got other values."))
    return Finding("environment", (*evidence, *_failures(a, b)), tuple(doubts))


def _model(a: Call, b: Call) -> Finding:
    same = f"{a.node.selector} was the same request in both runs"
    if failures := _failures(a, b):
        return Finding("infrastructure", (f"{same}.", *failures))
    evidence = [f"{same}, and got another answer."]
    served = replies.served_by(a.node, a.raw), replies.served_by(b.node, b.raw)
    moved = [
        f"The {name} was {value} in A, and {served[1][name]} in B."
        for name, value in served[0].items()
        if served[1].get(name, value) != value
    ]
    stated = replies.settings(a.node)
    off = replies.sampling_off(stated)
    cause: Cause = "infrastructure"
    doubts: _Doubts = ()
    if replies.embeds(a.node):
        evidence += ["An embedding is not sampled.", *moved]
    elif off:
        evidence += [f"Sampling was off: {off}.", *moved]
    elif moved:
        evidence += moved
        doubts = (("sampling", "Sampling was on too, and could have changed the answer alone."),)
    else:
        cause = "sampling"
        evidence.append(_sampling(stated))
        evidence += [f"The {k} was {v} in both." for k, v in served[0].items() if k in served[1]]
        doubts = _doubts_of_sampling(a, stated)
    return Finding(cause, tuple(evidence), doubts, replies.parting(a.raw, b.raw))


def _sampling(stated: dict[str, float]) -> str:
    if "temperature" in stated:
        return f"Sampling was on: temperature {stated['temperature']:g}."
    return "The request sets no temperature, and providers sample by default."


def _doubts_of_sampling(call: Call, stated: dict[str, float]) -> _Doubts:
    if "seed" in stated:
        reason = f"Both asked for seed {stated['seed']}, which the provider may not have honoured."
    elif "temperature" not in stated and call.node.shape != "exchange":
        reason = "The request as sent was not recorded, and it may have turned sampling off."
    else:
        return ()
    return (("infrastructure", reason),)
