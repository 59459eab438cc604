"""Gives each node to the log, and to a backend if there is one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from playhead.boundary.lanes import running_loop
from playhead.boundary.scope import Turn
from playhead.envelope.node import Node
from playhead.record.sink import Sink, Unfinished

if TYPE_CHECKING:
    from playhead.record.shipping import Shipper


class ShippingSink(Sink):
    """The log comes first, and nothing that happens to the backend reaches it."""

    def __init__(self, log: Sink, shipper: Shipper | None) -> None:
        self._log, self.shipper = log, shipper

    def redirect(self, shipper: Shipper | None) -> None:
        before, self.shipper = self.shipper, shipper
        for node in before.give_up_open() if before else ():
            if shipper is not None:
                shipper.opened(node)

    def outer_span(self) -> tuple[str, str] | None:
        if self.shipper is not None and self.shipper.on_start is not None:
            self.shipper.on_start()
        return self._log.outer_span()

    def opened(self, node: Unfinished) -> None:
        self._log.opened(node)
        if self.shipper is not None:
            self.shipper.opened(node)

    def add(self, run_id: str, node: Node, size: int) -> None:
        self._log.add(run_id, node, size)
        if self.shipper is not None:
            self.shipper.add(run_id, node, size)

    def gap(self, run_id: str, reason: str) -> None:
        self._log.gap(run_id, reason)  # A backend learns of it from the root.

    def refusal(self) -> str | None:
        return self._log.refusal()

    def durable(self) -> Turn | None:
        logged = self._log.durable()
        shipped = self.shipper.before_sudden_end() if self.shipper else None
        return _InTurn(logged, shipped) if logged or shipped else None


@dataclass(frozen=True)
class _InTurn:
    logged: Turn | None
    shipped: Turn | None

    def wait(self) -> None:
        if running_loop() is None:
            for each in filter(None, (self.logged, self.shipped)):
                each.wait()

    async def await_(self) -> None:
        for each in filter(None, (self.logged, self.shipped)):
            await each.await_()
