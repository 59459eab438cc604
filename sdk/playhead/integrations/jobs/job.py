"""The run of one job, whichever queue it came from."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from playhead.boundary import propagation, waits
from playhead.boundary.inbound import CannotHandOverError, InboundJob, InboundReplay
from playhead.boundary.scope import Call, CallScope, inside
from playhead.envelope import values
from playhead.envelope.node import Node, Shape

T = TypeVar("T")

_DJANGO = "django_settings"
_DJANGO_VARIABLE = "DJANGO_SETTINGS_MODULE"


class QueuedJob:
    """An `Inbound` for a job. Call `set_input` before the job runs."""

    form = "job"
    shape: Shape = "value"

    def __init__(
        self,
        protocol: str,
        entry_point: Callable[[], Mapping[str, str]],
        carrier: Mapping[str, str],
    ) -> None:
        self.protocol, self.entry_point, self._carrier = protocol, entry_point, carrier
        self._name, self._input = "job", values.encode({})

    def set_input(self, root: CallScope, name: str, given: dict[str, Any]) -> None:
        """Copy the job's input now, since the job may change its arguments."""
        self._name, self._input = name, values.encode(given | _django_settings())
        for kind in values.opaque_types(self._input)[:1]:
            root.unsupported(f"a job with an argument, a {kind}, that cannot be rebuilt")
        root.join(self._carrier)  # Even a job that is not stored passes the tags on.

    def describe(self) -> Call:
        return Call("agent", self._name, InboundJob(self._input))

    def carrier(self) -> Mapping[str, str]:
        return self._carrier


def run(
    root: CallScope,
    perform: Callable[[], T],
    outcome: Callable[[T], tuple[object, BaseException | None]] = lambda result: (result, None),
) -> T:
    """Return `perform()`. Its run ends, with `outcome` of that, once its threads have ended too."""
    try:
        with inside(root):
            result = perform()
    except BaseException as error:
        root.after_background(partial(waits.end, root, error=error))
        raise
    root.after_background(partial(waits.end, root, *outcome(result)))
    return result


def run_without_root(queued: QueuedJob, perform: Callable[[], T]) -> T:
    """Return `perform()`, for a job that is no run. Runs that it starts get its link and tags."""
    token = propagation.received.set(queued.carrier() or propagation.received.get())
    try:
        return perform()
    finally:
        propagation.received.reset(token)


def recorded_input(recorded: InboundReplay) -> dict[str, Any]:
    root = recorded.nodes[0]
    try:
        return values.decode(root.input_data, imports=root.trusted)  # type: ignore[return-value]
    except values.DecodeError as error:
        raise CannotHandOverError(f"The job's arguments cannot be rebuilt. {error}") from error


def _django_settings() -> dict[str, str]:
    apps = getattr(sys.modules.get("django.apps"), "apps", None)
    module = apps and apps.ready and sys.modules["django.conf"].settings.SETTINGS_MODULE
    return {_DJANGO: module} if module else {}


def prepare_import(root: Node, protocol: object) -> None:
    """Set Django up as the worker's command did. Celery does that itself, given the settings."""
    if not isinstance(module := root.input_data.get(_DJANGO), str):
        return
    if root.trusted:
        os.environ.setdefault(_DJANGO_VARIABLE, module)
    if protocol == "rq":
        if _DJANGO_VARIABLE not in os.environ:
            raise CannotHandOverError(f"the job ran in Django, so {_DJANGO_VARIABLE} must be set")
        import django

        django.setup()
