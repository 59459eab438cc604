"""Formats the output of `playhead vary`, as text or as JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from playhead.analysis.vary.plan import Layer, VaryPlan
from playhead.analysis.vary.results import CONFIDENCE, LayerResult, Share, Variation
from playhead.cli.terminal import pluralize
from playhead.envelope.difference import printable


def announcement(plan: VaryPlan) -> Iterator[str]:
    recording = plan.recording
    yield (
        f"Run {recording.id[:12]} ({recording.name}), {pluralize(plan.runs, 'time')} for each "
        f"layer: at most {pluralize(plan.max_live_calls, 'live call')}, under a cap of {plan.cap}."
    )
    for layer in plan.layers:
        calls = f"{layer.expected} as recorded, at most {layer.allowed}"
        each = f"Live calls in each run: {calls}." if layer.allowed else "No live calls."
        yield f"  {layer.name:<9}{_freed(layer)}. {each}"
    for name, reason in plan.skipped.items():
        yield f"  {name:<9}Left out. {reason}"


def _freed(layer: Layer) -> str:
    options = layer.options
    freed = f"{', '.join(options.live)} live" if options.live else "fresh clocks and random values"
    if options.fallback:
        freed += f", and {', '.join(options.fallback)} where nothing recorded matches"
    return freed


def show(found: Variation) -> None:
    for measured in found.layers:
        if measured.counted:
            print("\n".join(["", *map(printable, _lines(measured))]))
    made = f"{pluralize(found.live_calls, 'live call')} made"
    if any(measured.counted for measured in found.layers):
        recorded = "failed" if found.recorded_failed else "passed"
        print(f"\nThe recorded run {recorded}. Ranges are {CONFIDENCE:.0%} intervals. {made}.")


def _lines(measured: LayerResult) -> Iterator[str]:
    yield f"{measured.layer.name}: {pluralize(len(measured.counted), 'run')}"
    yield f"  anything differed  {_share(measured.shares['differs'])}"
    yield f"  tool path changed  {_share(measured.shares['path'])}"
    yield f"  outcome changed    {_share(measured.shares['outcome'])}"
    yield f"  failed             {_share(measured.shares['failed'])}"
    if measured.parts_at:
        places = ", ".join(f"{selector} ({count})" for selector, count in measured.parts_at)
        yield f"  parted at          {places}"
    for reason, count in measured.stops:
        yield f"  {count} stopped: {reason}"


def _share(share: Share) -> str:
    if share.interval is None:
        return f"unknown in all {share.unknown}"
    low, high = share.interval
    unknown = f", and unknown in {share.unknown}" if share.unknown else ""
    return f"{share.count} of {share.known}, {share.rate:.0%} ({low:.0%} to {high:.0%}){unknown}"


def errors(found: Variation) -> Iterator[str]:
    for measured in found.layers:
        name = measured.layer.name
        for error, count in measured.errors:
            yield f"{pluralize(count, 'run')} of the layer {name} measured nothing. {error}"
        if left := found.plan.runs - len(measured.trials):
            yield f"The layer {name} was given up, with {pluralize(left, 'run')} left."


def plan_as_json(plan: VaryPlan) -> dict[str, Any]:
    return {
        "id": plan.recording.id,
        "runs": plan.runs,
        "cap": plan.cap,
        "most_live_calls": plan.max_live_calls,
        "skipped": plan.skipped,
        "layers": list(map(_layer_as_json, plan.layers)),
    }


def as_json(found: Variation) -> dict[str, Any]:
    return {
        **plan_as_json(found.plan),
        "varies": found.varies,
        "recorded_failed": found.recorded_failed,
        "live_calls": found.live_calls,
        "confidence": CONFIDENCE,
        "layers": [
            {
                **_layer_as_json(each.layer),
                "runs": len(each.counted),
                "live_calls": each.live_calls,
                **{name: _share_as_json(share) for name, share in each.shares.items()},
                "parts_at": dict(each.parts_at),
                "errors": dict(each.errors),
                "trials": list(map(asdict, each.trials)),
            }
            for each in found.layers
        ],
    }


def _layer_as_json(layer: Layer) -> dict[str, Any]:
    return {
        "layer": layer.name,
        "live": layer.options.live,
        "fallback": layer.options.fallback,
        "most_live_calls_per_run": layer.allowed,
    }


def _share_as_json(share: Share) -> dict[str, Any]:
    return {**asdict(share), "rate": share.rate, "interval": share.interval}
