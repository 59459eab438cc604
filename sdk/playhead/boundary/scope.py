"""What is active in the current context: a recorder, a replayer or nothing.

The classes here are the whole contract between the boundary and the layers that record and
replay. Integrations and hooks talk to a `Scope`, and never learn which kind it is.
"""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextvars import ContextVar, Token
from dataclasses import dataclass, field
from threading import get_ident
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from playhead.envelope.node import FORMAT, Kind, Shape
from playhead.envelope.remarks import RemarkKind
from playhead.envelope.values import Json

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from playhead.boundary.http import HttpRequest
    from playhead.boundary.lanes import Lane


@dataclass(frozen=True, slots=True)
class Call:
    """An integration's description of a call."""

    kind: Kind
    name: str
    input: Any
    """The arguments by name, or an `HttpRequest`. Nothing is copied unless it is recorded."""
    shape: Shape = "value"
    attributes: Mapping[str, Any] = field(default_factory=dict)
    function: Callable[..., Any] | None = None
    """What to call to start the run again, should this call be its root."""
    tags: Mapping[str, Any] | None = None
    """Set for a `run()` block, and only for that."""
    store: Callable[[Any], Any] | None = None
    """Turns the result, or each item of a stream, into what is recorded of it."""
    rebuild: Callable[[Any], Any] | None = None
    """Makes a stub's result, or each of its items, from what was recorded."""
    control_flow: tuple[type[BaseException], ...] = ()
    """Exceptions that steer the framework, as an interrupt does. They are no failure."""
    at_hand: Any = None
    """The result, if the program has it already. Replay binds the personal data in it."""
    from_plain: Callable[[Any], Any] | None = None
    """Makes what `store` would give from the JSON that other instrumentation kept of a result."""
    body: Callable[..., Any] | None = None
    """The application's own function behind a tool. The simple fields of its `self`, and the
    closure variables, that its code reads are part of the input."""
    context: Mapping[str, Any] | None = None
    """By name, what a framework gives the call besides its arguments, such as per-run settings.
    Their plain data is part of the input, and a stub repeats its tool's changes to them."""
    exclude: frozenset[str] = frozenset()
    """The fields and closure variables to leave out of the input."""


class Unwind(BaseException):
    """Takes the program out of a replay that cannot go on, past retries and `except Exception`."""


def is_unwinding(error: object) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(Unwind) is not None
    return isinstance(error, Unwind)


class Event(enum.Enum):
    START = enum.auto()
    CHUNK = enum.auto()
    END = enum.auto()


class Waitable(Protocol):
    """Something to wait for, in a thread or in a task."""

    def wait(self) -> None: ...

    async def await_(self) -> None: ...


class Stub(Protocol):
    """A recorded call, played one event at a time: its chunks if it has any, then its end."""

    @property
    def shape(self) -> Shape: ...

    def turn(self) -> Waitable | None:
        """What to wait for before `advance`."""

    def advance(self, sent: object = None) -> tuple[bool, Any]:
        """Give `(True, chunk)` or `(False, result)`, or raise the recorded error."""

    def early_error(self) -> BaseException | None:
        """The error that the first `advance` is going to raise, if it is going to raise one."""

    def absorbs_cancel(self) -> bool:
        """Whether the recorded call carried on after being asked to cancel."""

    def unwinding(self) -> Waitable | None:
        """What to wait for once cancelled, since the recorded call took a few turns to unwind."""

    def is_about_to_end(self) -> bool:
        """Whether the recorded call ended within a few turns of the loop from now."""


@dataclass(frozen=True)
class Thrown:
    """What a generator is sent when its caller uses `throw`."""

    error: BaseException


class Timer(Protocol):
    """A sleep or a timeout that has been set inside a run."""

    @property
    def paced(self) -> bool:
        """Whether to ask `poll` or `arm` when to fire, instead of the clock."""

    def poll(self) -> bool:
        """Whether to fire now. Only for a paced timer."""

    def arm(
        self, loop: AbstractEventLoop, fire: Callable[[], None], cancelled: Callable[[], bool]
    ) -> None:
        """Have `fire` called on the loop when the time comes. Only for a paced timer."""

    def fired(self) -> None: ...

    def woke(self) -> None:
        """The task that slept is about to go on, a turn of its loop after the timer fired."""

    def drop(self) -> None:
        """The wait ended without the timer firing."""


class Job(Protocol):
    """A function that a run has handed to another thread."""

    def enter(self) -> None: ...

    def leave(self) -> None:
        """The function has ended. This may wait."""

    def exit(self) -> None:
        """Its result is about to be handed over."""

    def done(self) -> None:
        """The result has been handed over."""


class ChildContext(Protocol):
    """Travels to a child process, by pickle, and says how to treat calls there."""

    def scope(self) -> Scope: ...


class Files:
    """Takes the calls of `open` and of the functions of `os` that are made in a scope."""

    def call(self, name: str, real: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        return real(*args, **kwargs)

    def temporary_folder(self, folder: str) -> str | None:
        """Where a temporary file is to be made, if not in `folder`."""
        return None

    def is_written(self, path: str) -> bool:
        """Whether a file is as the program itself has written it, in this run."""
        return False

    def hand_over(self) -> None:
        """A child program is about to get input, and may then change files."""

    def take_back(self) -> None:
        """It has answered."""

    def copy_of(self, path: str) -> str | None:
        """Where the scratch area has this file or folder, if it does."""
        return None


class Scope:
    """Where the program stands. This base records nothing and allows everything."""

    listening = False
    """Whether a call is worth describing."""
    offline = False
    """Whether calls are answered from here, so that their input must be known in advance."""
    private = False
    """Whether what begins here has to stay unrecorded, wherever it goes on."""
    format = FORMAT
    """The version of the recording. An older one has no node for a call that was hooked later."""

    @property
    def node(self) -> CallScope | None:
        """The node that the program is in, while that node's run takes new work."""
        return None

    @property
    def files(self) -> Files | None:
        return None

    @property
    def owner(self) -> object:
        """The recorder or the replayer behind this scope."""
        return self

    @property
    def unwinding(self) -> bool:
        """Whether this is a replay that has diverged, and has begun to take the program out."""
        return False

    def enter(self, call: Call) -> CallScope | None:
        """Begin a node for a call, or give None to let the call pass."""
        return None

    def leave_out(self, call: Call) -> None:
        """A call is about to be made inside `off()`, and will be no node."""
        if self.offline:
            self.enter(call)  # Where it has no answer either, so it is refused.

    def check_network(self, host: str, port: int | None, client: str = "") -> None:
        """Raise if the program may not reach this address from here. `client` names a driver."""

    def check_write(self, path: str, client: str) -> None:
        """Raise if a write that cannot be diverted, such as a native library's, may not be made."""

    def check_program(self, program: str, client: str) -> None:
        """Raise if a program that is no node may not be started from here."""

    def diverts(self, path: str) -> bool:
        """Whether a write to this path goes to the scratch area."""
        return False

    def read_variable(self, name: str) -> None:
        """The application is about to read an environment variable. A replay may now set it."""

    def printed(self, data: bytes, how: str) -> None:
        """This has been written to standard output. `how` is as in `Printed`."""

    def let_through(self, what: str) -> None:
        """Something leaves the process for real, so a replay proves nothing."""

    def child_environment(self, *, is_python: bool) -> Mapping[str, str | None]:
        """The variables to set, or with None to unset, for a program that is started from here."""
        return {}

    def unsupported(self, what: str) -> None:
        """The program uses something that a replay would refuse: "psycopg, to reach db:5432"."""

    def unchecked(self, what: str) -> None:
        """Something that reaches a call cannot be compared, so a replay proves nothing."""

    def check(self) -> None:
        """Raise `Unwind` if the replay has failed. For use after code that may swallow one."""

    def check_credentials(self, request: HttpRequest) -> None:
        """Raise if a request that is no node would carry a stand-in for a secret to its server."""

    def failed_next(self, call: Call) -> bool:
        """Whether this is the exchange that comes next in the recording, and it failed there."""
        return False

    def skips(self, url: str) -> bool:
        """Whether `skip=` leaves this URL out."""
        return False

    def skipped_scope(self, url: str) -> Scope:
        """The scope in which to make a request that is left out."""
        return Muted(self)

    def child_context(self) -> ChildContext | None:
        return None

    def incompatible(self, reason: str) -> None:
        """A hook does not fit its library, so a call may be about to pass unseen."""


class Guarded(Scope):
    """A scope that observes nothing, but in which the guards of the one around it hold."""

    def __init__(self, outer: Scope) -> None:
        self._outer = outer

    @property
    def files(self) -> Files | None:
        outer = self._outer
        return outer.files if outer.offline or isinstance(outer, Guarded) else None

    def check_network(self, host: str, port: int | None, client: str = "") -> None:
        self._outer.check_network(host, port, client)

    def check_write(self, path: str, client: str) -> None:
        self._outer.check_write(path, client)

    def check_program(self, program: str, client: str) -> None:
        self._outer.check_program(program, client)

    def diverts(self, path: str) -> bool:
        return self._outer.diverts(path)

    def let_through(self, what: str) -> None:
        self._outer.let_through(what)

    def child_environment(self, *, is_python: bool) -> Mapping[str, str | None]:
        return self._outer.child_environment(is_python=False)


class Muted(Guarded):
    """Below an exchange, and in a client's own work."""


class CallObserver(Scope):
    """The scope of a call's body, which is told what the call hands over. This base drops that."""

    def turn(self, event: Event) -> Waitable | None:
        """What to wait for before reporting the event."""
        return None

    def reshape(self, shape: Shape) -> None:
        """The call turned out to hand over its result in this form."""

    def chunk(self, value: object) -> None:
        """The call hands over an item of its stream."""

    def sent(self, value: object) -> None:
        """The caller sent a value, or a `Thrown`, into the generator."""

    def returned(self, value: object) -> Waitable | None:
        """End the node. Like `raised`, this gives what to wait for before going on."""
        return None

    def raised(self, error: BaseException) -> Waitable | None:
        return None

    def closed(self) -> None:
        """The reader has left the stream. Ending a node that has ended does nothing."""


class CallScope(CallObserver, ABC):
    """A call on its way across the boundary, and the scope of whatever that call does.

    While recording, no method raises. In replay, any may raise `Unwind`.
    """

    listening = True
    id: str
    stub: Stub | None = None
    """Set if the call must not be performed."""
    executes = False
    """Whether what happens here will happen again in a replay, since no stub stands for it."""

    @property
    @abstractmethod
    def run_id(self) -> str: ...

    @property
    @abstractmethod
    def kind(self) -> Kind: ...

    @abstractmethod
    def begin(self) -> None: ...

    @abstractmethod
    def amend(self, call: Call) -> None:
        """Replace the input, once a streamed request body is known."""

    @abstractmethod
    def describe_run(self, attributes: Mapping[str, str]) -> None:
        """State facts on the run's root. The first value for a key stays."""

    @abstractmethod
    def internal_error(self, error: Exception) -> None:
        """The integration itself has failed. The node ends, and the run has a gap."""

    @abstractmethod
    def read(self, source: str, function: str, real: Callable[[], Json], *, clock: bool) -> Json:
        """A value from a source of entropy. A `clock` gives numbers that grow with time."""

    @abstractmethod
    def remark(self, kind: RemarkKind, name: str, value: object) -> None:
        """The program makes a note or a check."""

    at_run_end: Callable[[], None] | None = None
    """Called if the node is still open as its run ends, for it to end in its own way."""

    @abstractmethod
    def keep_variable(self, name: str, value: str | None) -> None:
        """Store what the environment or the system answered."""

    def forks(self) -> None:
        """The process is about to fork."""

    def recorded_variable(self, name: str) -> str | None:
        """In a replay, what was stored by `keep_variable`."""
        return None

    @abstractmethod
    def numbered(self, name: str) -> str:
        """The name with its count in this node and lane: `fetch#1`, then `fetch#2`."""

    @abstractmethod
    def sync_point(self, site: str, *, yields: bool = False) -> Callable[[], None]:
        """This thread is about to act on what threads share. Call the result as it does.

        That gives the act a place in the order. One that `yields` lets recorded ones go first.
        """

    @abstractmethod
    def spawn(self, name: str) -> Lane:
        """Name a task or thread that is being started here."""

    @abstractmethod
    def job(self, lane: Lane, *, application: bool) -> Job: ...

    @abstractmethod
    def timer(self, site: str, delay: float, *, sleep: bool) -> Timer: ...


NOTHING = Scope()

current: ContextVar[Scope | None] = ContextVar("playhead.scope", default=None)


class Process:
    """What applies to code whose context holds no scope."""

    scope: Scope | None = None
    integrations: ClassVar[dict[str, str]] = {}
    """The frameworks that are hooked, and their versions."""
    incompatible_hooks: ClassVar[dict[str, str]] = {}
    """The hooks that do not fit their library, and why."""
    watchers: tuple[Callable[[Call], CallScope | None], ...] = ()
    """Told of each call that is outside any run. A replay has to know when one slips past it."""
    blocks: ClassVar[dict[int, Scope]] = {}
    """The replay that each thread is inside, for its code that runs in an older context."""


def carried() -> Scope | None:
    """The scope of this context or, failing that, of this thread."""
    return current.get() or (Process.blocks.get(get_ident()) if Process.blocks else None)


def active() -> Scope | None:
    return carried() or Process.scope


def active_node() -> CallScope | None:
    scope = current.get() or (Process.blocks and Process.blocks.get(get_ident())) or Process.scope
    return scope.node if scope else None


class inside:
    """Make a scope the current one for a block that does not yield."""

    __slots__ = ("_scope", "_token")
    _token: Token[Scope | None]

    def __init__(self, scope: Scope | None) -> None:
        self._scope = scope

    def __enter__(self) -> None:
        self._token = current.set(self._scope)

    def __exit__(self, *_: object) -> None:
        try:
            current.reset(self._token)
        except ValueError:
            # A coroutine that is collected unfinished is closed in another context.
            pass
