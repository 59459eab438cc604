"""`playhead.off()`: a scope in which nothing is recorded."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass

from playhead.boundary import scope
from playhead.boundary.http import HttpRequest
from playhead.boundary.scope import NULL_SCOPE, Call, CallObserver, GuardedScope, Scope

_outer_scopes: ContextVar[tuple[Scope | None, ...]] = ContextVar("playhead.off", default=())


class off:
    """Record nothing in this block, nor in the threads, tasks and processes that it starts.

    Use it with `with` or `async with`, around a whole run. If it is used inside a run instead, a
    model or tool call in the block gives that run a gap, and is refused in replay.
    """

    # The state is in the context, so that one instance can serve many tasks at once.
    def __enter__(self) -> None:
        outer = scope.active_scope() or NULL_SCOPE
        _outer_scopes.set((*_outer_scopes.get(), scope.current.get()))
        # Around the agent of a replay it changes nothing, since a replay stores nothing anyway.
        if not outer.offline or outer.node is not None:
            scope.current.set(OffScope(outer))

    def __exit__(self, *_: object) -> None:
        if scopes := _outer_scopes.get():  # A dropped coroutine is closed in another context.
            _outer_scopes.set(scopes[:-1])
            scope.current.set(scopes[-1])

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()


class OffScope(GuardedScope, CallObserver):
    """The scope inside `off()`. It makes no nodes, but reports each call to the outer scope."""

    listening = private = True

    def __init__(self, outer: Scope) -> None:
        super().__init__(outer)
        self.offline, self.format = outer.offline, outer.format

    def enter(self, call: Call) -> None:
        self._outer.leave_out(call)

    def leave_out(self, call: Call) -> None:
        self._outer.leave_out(call)

    def read_variable(self, name: str, from_file: str | None = None) -> None:
        if self.offline:
            self._outer.read_variable(name, from_file)

    def check_credentials(self, request: HttpRequest) -> None:
        self._outer.check_credentials(request)

    def unsupported(self, what: str) -> None:
        self._outer.unsupported("a connection or a driver inside playhead.off()")

    def skips(self, url: str) -> bool:
        return self._outer.skips(url)

    def skipped_scope(self, url: str) -> Scope:
        return self._outer.skipped_scope(url)

    def child_context(self) -> scope.ChildContext | None:
        return self._outer.child_context() if self.offline else _OffChildContext()

    def incompatible(self, reason: str) -> None:
        self._outer.incompatible(reason)


@dataclass(frozen=True)
class _OffChildContext:
    def scope(self) -> Scope:
        return OffScope(NULL_SCOPE)
