"""What a kind of fault is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import playhead_semconv as semconv
from playhead.envelope.node import Node
from playhead_exporter.errors import PlayheadError

if TYPE_CHECKING:
    from playhead.boundary.http import Transport
    from playhead.replayer.faults.model import ModelCall


class InvalidFaultError(PlayheadError, ValueError):
    """A fault is misspelt, fits no node, or could not be made."""


@dataclass(frozen=True, slots=True)
class Target:
    """The call that a fault strikes."""

    node: Node
    model: ModelCall | None = None
    """Set for an exchange in one of the dialects."""
    transport: Transport | None = None
    """Set for an exchange, once it is being made."""
    seconds: float | None = None
    """The time that the fault's text states."""

    @property
    def is_model(self) -> bool:
        return self.model is not None or self.node.kind == "llm"

    @property
    def is_span(self) -> bool:
        """Whether it is other instrumentation's model call, which is an exchange once served."""
        return (
            self.is_model and not self.is_exchange and semconv.FOREIGN_KEPT in self.node.attributes
        )

    @property
    def is_exchange(self) -> bool:
        return self.node.shape == "exchange"


@dataclass(frozen=True, slots=True)
class Injection:
    node: Node
    """What to serve."""
    error: BaseException | None = None
    """The exception that the node's `error_data` describes."""
    delay: float = 0.0
    """Real seconds to wait first."""
    uses_up: bool = False
    """Whether `node` is the recorded one, so that a retry would find it used."""


@dataclass(frozen=True, slots=True)
class Kind:
    name: str
    needs: str
    """What it applies to, for the message when it does not."""
    applies: Callable[[Target], bool]
    inject: Callable[[Target], Injection]
    synonyms: tuple[str, ...] = ()
    timed: bool = False
    """Whether its text may state a time."""
