"""Records a `with` block as a node, for `playhead.run` and framework phases, and tags runs."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, Self

from playhead.boundary import callers, seam
from playhead.boundary.scope import Call, CallScope, active_node, inside
from playhead.boundary.waits import end, end_async
from playhead.envelope.node import EXECUTING_KINDS


class Block:
    """Records a `with` or `async with` block as an `agent` or `step` node.

    Set `result` inside the block to give the node an output.
    """

    def __init__(self, call: Call) -> None:
        if call.kind not in EXECUTING_KINDS:
            raise ValueError(f"A block always runs, so it cannot be a {call.kind} node.")
        self._call = call
        self._call_scope: CallScope | None = None
        self.result: object = None
        self.id: str | None = None
        """The run's id, once the block is entered. None while nothing is recording."""

    def __enter__(self) -> Self:
        if (call_scope := seam.enter(self._call)) is not None:
            seam.start(call_scope)
            self._make_current(call_scope)
        return self

    async def __aenter__(self) -> Self:
        if (call_scope := seam.enter(self._call)) is not None:
            await seam.start_async(call_scope)
            self._make_current(call_scope)
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        if (call_scope := self._restore_scope()) is not None:
            end(call_scope, self.result, error)

    async def __aexit__(self, kind: object, error: BaseException | None, _: object) -> None:
        if (call_scope := self._restore_scope()) is not None:
            await end_async(call_scope, self.result, error)

    def _make_current(self, call_scope: CallScope) -> None:
        self._call_scope, self._inside = call_scope, inside(call_scope)
        self.id = call_scope.run_id
        self._inside.__enter__()

    def _restore_scope(self) -> CallScope | None:
        call_scope, self._call_scope = self._call_scope, None
        if call_scope is not None:
            self._inside.__exit__()
        return call_scope


class run(Block):
    """Record a block as one run. Use it with `with` or `async with`.

    Inside another run, the block becomes an `agent` node, and `tags` go to the outer run.
    """

    def __init__(self, name: str, *, tags: Mapping[str, Any] | None = None) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError(f"playhead.run() needs a name, as a string: {name!r}")
        if tags is not None and not isinstance(tags, Mapping):
            raise TypeError(f'tags= must be a mapping, as in tags={{"task": 7}}: {tags!r}')
        callers.add_application(sys._getframe(1).f_globals.get("__name__"))
        super().__init__(Call("agent", name, {}, tags=dict(tags or {})))


def tag(**tags: Any) -> None:
    """Tag the current run, as in `playhead.tag(user=42)`. Outside a run, this does nothing.

    A later value replaces an earlier one, but `user` and `session` keep every value.
    """
    if (node := active_node()) is not None:
        node.tag(tags)
