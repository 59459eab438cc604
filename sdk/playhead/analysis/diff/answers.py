"""Explains why the same request got different answers from a model, a tool or a service."""

from dataclasses import replace

import playhead_semconv as semconv
from playhead.analysis.diff import replies
from playhead.analysis.diff.calls import DiffCall
from playhead.analysis.diff.events import DiffEvent
from playhead.analysis.diff.result import Cause, CauseInfo, Doubt

_SUBSTITUTES = {"fault": "an injected fault", "override": "an override"}


def external_cause(call: DiffCall) -> Cause:
    """Return the cause to blame for a call's result: its model provider, or the environment."""
    return "infrastructure" if call.node.kind == "llm" else "environment"


def explain(event: DiffEvent) -> CauseInfo:
    """Return the cause and evidence for a call that got a different answer, or needed a retry."""
    a, b = event.a, event.b
    if a is None or b is None or event.kind == "retry":
        run, call = ("A", a) if a else ("B", event.call)
        how = failure_text(call)
        line = f"In {run}, {call.node.selector} failed with {how}, and a retry got past."
        finding = CauseInfo(external_cause(call), (line,))
    elif a.node.kind == "llm":
        finding = _explain_model(a, b)
    else:
        finding = _explain_environment(a, b)
    substituted = (
        f"{run} is a replay, and this result is {_SUBSTITUTES[call.node.source]}."
        for run, call in (("A", a), ("B", b))
        if call and call.node.source in _SUBSTITUTES
    )
    return replace(finding, evidence=(*finding.evidence, *substituted))


def failure_text(call: DiffCall) -> str:
    status = call.node.attributes.get(semconv.HTTP_RESPONSE_STATUS_CODE)
    kind = call.node.attributes.get(semconv.ERROR_TYPE)
    if call.node.error_text or not status:
        return call.node.error_text[:200] or str(kind or "an error")
    return f"HTTP {status}" + (f" ({kind})" if kind and kind != str(status) else "")


def _failure_lines(a: DiffCall, b: DiffCall) -> list[str]:
    runs = (("A", a), ("B", b))
    return [f"In {run} it failed with {failure_text(call)}." for run, call in runs if call.failed]


def _explain_environment(a: DiffCall, b: DiffCall) -> CauseInfo:
    same = f"{a.node.selector} had the same input in both runs, and another result."
    doubts: list[Doubt] = []
    read = [{d.source: d.values for d in call.node.entropy} for call in (a, b)]
    if sources := [name for name, drawn in read[0].items() if read[1].get(name, drawn) != drawn]:
        doubts.append(("entropy", f"The call itself read {sources[0]}, and got other values."))
    return CauseInfo("environment", (same, *_failure_lines(a, b)), tuple(doubts))


def _explain_model(a: DiffCall, b: DiffCall) -> CauseInfo:
    same = f"{a.node.selector} was the same request in both runs"
    if failures := _failure_lines(a, b):
        return CauseInfo("infrastructure", (f"{same}.", *failures))
    evidence = [f"{same}, and got another answer."]
    old, new = a.served_by, b.served_by
    changed = [name for name in old if name in new and new[name] != old[name]]
    server_changes = [f"The {name} was {old[name]} in A, and {new[name]} in B." for name in changed]
    settings = replies.sampling_settings(a.node)
    off = replies.sampling_off(settings)
    cause: Cause = "infrastructure"
    doubts: tuple[Doubt, ...] = ()
    if replies.is_embedding(a.node):
        evidence += ["An embedding is not sampled.", *server_changes]
    elif off:
        evidence += [f"Sampling was off: {off}.", *server_changes]
    elif server_changes:
        evidence += server_changes
        doubts = (("sampling", "Sampling was on too, and could have changed the answer alone."),)
    else:
        cause = "sampling"
        evidence.append(_sampling_line(settings))
        evidence += [f"The {k} was {v} in both." for k, v in old.items() if k in new]
        doubts = _doubts_of_sampling(a, settings)
    return CauseInfo(cause, tuple(evidence), doubts, replies.first_split(a.raw_reply, b.raw_reply))


def _sampling_line(settings: dict[str, float]) -> str:
    if "temperature" in settings:
        return f"Sampling was on: temperature {settings['temperature']:g}."
    return "The request sets no temperature, and providers sample by default."


def _doubts_of_sampling(call: DiffCall, settings: dict[str, float]) -> tuple[Doubt, ...]:
    if "seed" in settings:
        seed = settings["seed"]
        reason = f"Both asked for seed {seed}, which the provider may not have honoured."
    elif "temperature" not in settings and call.node.shape != "exchange":
        reason = "The request as sent was not recorded, and it may have turned sampling off."
    else:
        return ()
    return (("infrastructure", reason),)
