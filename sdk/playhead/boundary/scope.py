"""Scopes: the interface between a running program and the recorder or the replayer.

A *scope* is the object that decides what happens to the calls that code makes. The current one is
held in a context variable, and `active_scope()` returns it. Decorators, integrations and hooks call
its methods. `playhead.recorder` and `playhead.replayer` implement them.

- `Scope` is the base. Outside a run the scope is the recorder or the replayer itself.
- `Scope.enter(Call)` opens a node and returns a `CallScope`, which is current while that call runs.
  Nested calls enter through it, and so nodes form a tree.
- In a replay a `CallScope` may have a `Stub`, which serves the recorded answer in its place.

`seam.py` takes one call through these steps. A replay also repeats the recorded order of events
across tasks and threads: an event's *turn* comes once all earlier events have happened.
"""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextvars import ContextVar, Token
from dataclasses import dataclass, field
from threading import get_ident
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from playhead.envelope.node import FORMAT, VERDICT, Kind, Shape
from playhead.envelope.remarks import RemarkKind
from playhead.envelope.values import Json

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from playhead.boundary.http import HttpRequest
    from playhead.boundary.lanes import Lane


@dataclass(slots=True)
class Call:
    """A call that is about to be made, as a decorator or an integration describes it."""

    kind: Kind
    name: str
    input: Any
    """The arguments by name, or an `HttpRequest`. Nothing is copied unless it is recorded."""
    shape: Shape = "value"
    attributes: Mapping[str, Any] = field(default_factory=dict)
    function: Callable[..., Any] | None = None
    """The function that a replay calls to rerun the run, if this call is the root."""
    tags: Mapping[str, Any] | None = None
    """The tags of a `playhead.run()` block. None for every other call."""
    store: Callable[[Any], Any] | None = None
    """Converts the result, or each item of a stream, to the value that is recorded."""
    rebuild: Callable[[Any], Any] | None = None
    """The inverse of `store`: converts a recorded value to what a stub returns or yields."""
    control_flow: tuple[type[BaseException], ...] = ()
    """Exceptions that the framework uses for control flow. They do not count as failures."""
    at_hand: Any = None
    """The result, if known in advance. A replay pairs its personal data with stored pseudonyms."""
    from_plain: Callable[[Any], Any] | None = None
    """Converts a result from a foreign span, which is plain JSON, to what `store` would return."""
    body: Callable[..., Any] | None = None
    """The tool's function. The closure variables and `self` fields it reads count as input."""
    context: Mapping[str, Any] | None = None
    """What a framework passes to the call besides its arguments, such as per-run settings.

    Plain data in it is part of the input, and a stub repeats the changes that the tool made to it.
    """
    exclude: frozenset[str] = frozenset()
    """The fields and closure variables to leave out of the input."""
    automatic_tags: Mapping[str, Any] | None = None
    """The `user` and `session` that the framework was given. They tag the run."""


class Unwind(BaseException):
    """Stops the program when a replay cannot go on. `except Exception` does not catch it."""


def is_unwinding(error: object) -> bool:
    """Return whether an error is an `Unwind`, or an exception group that contains one."""
    if isinstance(error, BaseExceptionGroup):
        return error.subgroup(Unwind) is not None
    return isinstance(error, Unwind)


class CallEvent(enum.Enum):
    """The points in a call's life at which a replay may make it wait for its turn."""

    START = enum.auto()
    CHUNK = enum.auto()
    END = enum.auto()


class TagSource(enum.IntEnum):
    """Where a tag came from. A value from a later source in this list displaces earlier ones."""

    GENERATED = 0
    """An id that a framework made up."""
    INBOUND = 1
    INFERRED = 2
    """From a model request, or from the run that started this thread or process."""
    BAGGAGE = 3
    FRAMEWORK = 4
    EXPLICIT = 5


class Waitable(Protocol):
    """Something to wait for: a thread calls `wait`, and a task awaits `await_`."""

    def wait(self) -> None: ...

    async def await_(self) -> None: ...


class Stub(Protocol):
    """Serves a recorded call in a replay: each of its chunks, if any, then its result or error."""

    @property
    def shape(self) -> Shape: ...

    def turn(self) -> Waitable | None:
        """Return what to wait for before the next `advance`, or None if there is no need."""

    def advance(self, sent: object = None) -> tuple[bool, Any]:
        """Return `(True, chunk)` or, at the end, `(False, result)`. Or raise the recorded error."""

    def first_error(self) -> BaseException | None:
        """Return the error that the first `advance` will raise, if it will raise one."""

    def absorbs_cancel(self) -> bool:
        """Return True, once, if the recorded call caught a cancellation and carried on."""

    def unwinding(self) -> Waitable | None:
        """Return what a cancelled call waits for so as to end at its recorded turn, or None."""

    def is_about_to_end(self) -> bool:
        """Return whether the recorded call ends within the next few event loop iterations."""


@dataclass(frozen=True)
class Thrown:
    """Wraps an exception passed to a generator's `throw`, to tell it from a value for `send`."""

    error: BaseException


class Timer(Protocol):
    """Tracks one sleep or timeout in a run. The hooks in `concurrency/timers.py` call it."""

    @property
    def paced(self) -> bool:
        """Whether a replay, not the real clock, decides when it fires. See `poll` and `arm`."""

    def poll(self) -> bool:
        """Return whether the replay wants this timer to fire now."""

    def arm(
        self, loop: AbstractEventLoop, fire: Callable[[], None], cancelled: Callable[[], bool]
    ) -> None:
        """Have the event loop call `fire` when the replay wants it to, unless `cancelled()`."""

    def fired(self) -> None:
        """Report that the timer has fired."""

    def woke(self) -> None:
        """Report that the sleeping task is about to resume, one loop iteration after `fired`."""

    def drop(self) -> None:
        """Report that the wait ended without the timer firing."""


class ThreadJob(Protocol):
    """Tracks a function that a run sends to another thread. Its methods are called in order."""

    def enter(self) -> None:
        """Report that the function is about to start. A replay waits here for its turn."""

    def leave(self) -> None:
        """Report that the function has ended. A replay waits here for its turn."""

    def exit(self) -> None:
        """Report that the result is about to become visible to other threads."""

    def done(self) -> None:
        """Report that the result is visible, or that the job was cancelled before it started."""


class ChildContext(Protocol):
    """Pickled and sent to a child process, where `scope()` returns the scope to run in."""

    def scope(self) -> Scope: ...


class Inbound(Protocol):
    """A request or job that has reached the process. Most are never stored, or described."""

    @property
    def form(self) -> str:
        """`request` or `job`."""

    @property
    def protocol(self) -> str:
        """Its key in `runtime/inbound_replay.DRIVERS`, such as "asgi"."""

    @property
    def shape(self) -> Shape: ...

    def describe(self) -> Call:
        """Return the root's name and input, as far as they are known. It is called again later."""

    def entry_point(self) -> Mapping[str, str]:
        """Return the root's attributes that say what a replay must import."""

    def carrier(self) -> Mapping[str, str]:
        """Return the headers in which the sender may have named its own run."""


class FileHandler:
    """Handles a scope's file operations: a recorder stores reads, and a replay diverts writes."""

    def call(self, name: str, real: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Perform the file operation `name`, such as "stat". `real` is the unhooked function."""
        return real(*args, **kwargs)

    def temporary_folder(self, folder: str) -> str | None:
        """Return where to create a temporary file instead of in `folder`, or None."""
        return None

    def is_written(self, path: str) -> bool:
        """Return whether the file's content was written by the program itself in this run."""
        return False

    def before_external_writes(self) -> None:
        """Note the state of the files the program wrote, before a tool or child can alter them."""

    def after_external_writes(self) -> None:
        """Collect a child process's changes to the program's files, now that it has answered."""

    def scratch_copy_of(self, path: str) -> str | None:
        """Return the location of this path's copy in a replay's scratch folder, or None."""
        return None


class Scope:
    """Decides what happens to the calls that a program makes while this scope is current.

    This base class records nothing and allows everything. A replay overrides the `check*` methods
    to raise for what it forbids.
    """

    listening = False
    """Whether this scope wants `enter` called. If not, integrations skip building a `Call`."""
    records_lone_queries = True
    """Whether a query outside any run may get a node, as it does in a child process."""
    offline = False
    """Whether this is a replay, which needs a call's whole input up front to find its answer."""
    private = False
    """True inside `off()`: work that starts here stays unrecorded, even in a child process."""
    format = FORMAT
    """The recording's format version. Older formats have no nodes for some kinds of call."""

    @property
    def node(self) -> CallScope | None:
        """The node that the program is in. None outside a run, or once that run has ended."""
        return None

    @property
    def files(self) -> FileHandler | None:
        """The handler of file operations, or None if they go straight to the disk."""
        return None

    @property
    def owner(self) -> object:
        """The recorder or the replayer that this scope belongs to."""
        return self

    @property
    def replay(self) -> Scope | None:
        """The replay's scope, if this is one or is muted inside one. Otherwise None."""
        return self if self.offline else None

    @property
    def unwinding(self) -> bool:
        """Whether this is a replay that has diverged and has begun to raise `Unwind`."""
        return False

    def enter(self, call: Call) -> CallScope | None:
        """Open a node for a call and return its scope, or return None to run it unrecorded."""
        return None

    def hold_query(self, describe: Callable[[], Call]) -> CallScope | None:
        """Begin a query's node if its request may yet be discarded. Otherwise return None.

        It is a shortcut for `enter` and `begin`. `describe` is called if the request is stored.
        """
        return None

    def leave_out(self, call: Call) -> None:
        """Report a call inside `off()`. A recording gets a gap, and a replay refuses the call."""
        if self.offline:
            self.enter(call)  # It has no recorded answer, so this raises.

    def check_network(self, host: str, port: int | None, client: str = "") -> None:
        """Raise if the program may not connect to this address. `client` names a native driver."""

    def check_write(self, path: str, client: str) -> None:
        """Raise if `client`, such as "io.FileIO", may not write to this path on the real disk."""

    def check_program(self, program: str, client: str) -> None:
        """Raise if `client`, such as "os.exec", may not start this program, which gets no node."""

    def check_unpickling(self, module: str, name: str) -> None:
        """Raise if a pickle, which may come from the recording, may not use this class."""

    def diverts(self, path: str) -> bool:
        """Return whether a write to this path goes to the replay's scratch folder."""
        return False

    def read_variable(self, name: str, from_file: str | None = None) -> None:
        """Report that an environment variable is about to be read. A replay may set it first.

        `from_file` is its value if a library read that from a `.env` file, and did not set it.
        """

    def recorded_variable(self, name: str) -> str | None:
        """In a replay, return the value that `CallScope.store_variable` stored."""
        return None

    def printed(self, data: bytes, how: str) -> None:
        """Report bytes written to standard output. `how` is a value of `Printed.how`."""

    def let_through(self, what: str) -> None:
        """Report a side effect that a replay allowed, such as a connection. It is not `proven`."""

    def child_environment(self, *, is_python: bool) -> Mapping[str, str | None]:
        """Return the environment variables to set for a child program. None means unset."""
        return {}

    def unsupported(self, what: str) -> None:
        """Report something that will not replay, such as "psycopg, to reach db:5432"."""

    def unchecked(self, what: str) -> None:
        """Report an input that cannot be compared. The replay is then not `proven`."""

    def check(self) -> None:
        """Raise `Unwind` if the replay has failed. Call it after code that may have caught one."""

    def check_credentials(self, request: HttpRequest) -> None:
        """Raise if this request would send a redaction marker or a dummy value as a credential."""

    def is_next_call(self, call: Call) -> bool:
        """Return whether `call` is the recording's next HTTP exchange or query."""
        return False

    def next_call_failed(self, call: Call) -> bool:
        """Return whether `call` is the recording's next HTTP exchange or query, and failed."""
        return False

    def recorded_result(self, call: Call) -> Any:
        """In a replay, return what an equal call returned here, or None. It makes no node."""
        return None

    def skips(self, url: str) -> bool:
        """Return whether the `skip` option excludes requests to this URL from the recording."""
        return False

    def propagates(self, url: str) -> bool:
        """Return whether the `propagate` setting names this URL's host."""
        return False

    def skipped_scope(self, url: str) -> Scope:
        """Return the scope in which to send a request that `skips` excludes."""
        return MutedScope(self)

    def enter_request(self, inbound: Inbound) -> CallScope | None:
        """Start a run for a request or job and return its root, or return None if it gets none."""
        return None

    def start_serving(self) -> None:
        """Report that the process's start-up is over, and that it now takes requests or jobs."""

    def stop_serving(self) -> None:
        """Report that the process is about to call `os._exit`."""

    def setup_scope(self) -> Scope:
        """Return the scope for work that a process does once, such as setting up a connection.

        Its calls belong to no run. They are stored with the process's start-up, and a replay serves
        them any number of times, or not at all.
        """
        return self

    def child_context(self) -> ChildContext | None:
        """Return what to send to a `multiprocessing` child so that it joins this run, or None."""
        return None

    def incompatible(self, reason: str) -> None:
        """Report that a hook does not support its library, so calls may go unrecorded."""


class GuardedScope(Scope):
    """A scope that records nothing, but keeps the outer one's network, disk and program checks."""

    def __init__(self, outer: Scope) -> None:
        self._outer = outer

    @property
    def files(self) -> FileHandler | None:
        outer = self._outer
        return outer.files if outer.offline or isinstance(outer, GuardedScope) else None

    @property
    def replay(self) -> Scope | None:
        return self._outer.replay

    def check_network(self, host: str, port: int | None, client: str = "") -> None:
        self._outer.check_network(host, port, client)

    def check_write(self, path: str, client: str) -> None:
        self._outer.check_write(path, client)

    def check_program(self, program: str, client: str) -> None:
        self._outer.check_program(program, client)

    def check_unpickling(self, module: str, name: str) -> None:
        self._outer.check_unpickling(module, name)

    def diverts(self, path: str) -> bool:
        return self._outer.diverts(path)

    def let_through(self, what: str) -> None:
        self._outer.let_through(what)

    def child_environment(self, *, is_python: bool) -> Mapping[str, str | None]:
        return self._outer.child_environment(is_python=False)

    def setup_scope(self) -> Scope:
        return self._outer.setup_scope()


class MutedScope(GuardedScope):
    """The scope for an HTTP client's own work, such as sending a request. Nothing is recorded."""


class CallObserver(Scope):
    """A scope that is told of a running call's chunks and outcome. This base ignores them."""

    def turn(self, event: CallEvent) -> Waitable | None:
        """Return what to wait for before reporting the event, or None if there is no need."""
        return None

    def reshape(self, shape: Shape) -> None:
        """Report that the call returned a generator or a coroutine, and not a plain value."""

    def chunk(self, value: object) -> None:
        """Report one item of the call's stream."""

    def sent(self, value: object) -> None:
        """Report a value, or a `Thrown`, that the caller sent into the generator."""

    def returned(self, value: object) -> Waitable | None:
        """End the node with a result. Return what to wait for before the program continues."""
        return None

    def raised(self, error: BaseException) -> Waitable | None:
        """End the node with an error. The return value is as for `returned`."""
        return None

    def closed(self) -> None:
        """End the node because the caller abandoned its stream. Do nothing if it has ended."""


class CallScope(CallObserver, ABC):
    """One open node: a call in progress, and the scope of everything that the call does.

    The recorder's `OpenNode` implements it, and the replayer's `ReplayedNode` extends that. While
    recording, only `begin` raises, and only in strict mode. In replay any method may raise
    `Unwind`.
    """

    listening = True
    id: str
    stub: Stub | None = None
    """If set, the call must not be made: the stub serves its answer."""
    executes = False
    """Whether this code runs again in a replay: it and all its ancestors are agents or steps."""
    inbound: Inbound | None = None
    """The request or job that is being recorded, if this is its root."""
    at_run_end: Callable[[], None] | None = None
    """A callback for an integration to end the node itself, if it is open when its run ends."""

    @property
    @abstractmethod
    def run_id(self) -> str: ...

    @property
    @abstractmethod
    def kind(self) -> Kind: ...

    @abstractmethod
    def begin(self) -> None:
        """Record that the call starts now. `seam.start` calls this when its turn comes."""

    def answered(self) -> None:
        """Make this moment the node's end in the order of events. Its result may come later."""

    @abstractmethod
    def replace_input(self, call: Call) -> None:
        """Replace the node's input, once a streamed request body is complete."""

    @abstractmethod
    def set_run_attributes(self, attributes: Mapping[str, str]) -> None:
        """Set attributes on the run's root node. The first value for a key is kept."""

    @abstractmethod
    def tag(self, tags: Mapping[str, Any], source: TagSource = TagSource.EXPLICIT) -> None:
        """Tag this node's run."""

    @abstractmethod
    def join(self, carrier: Mapping[str, str]) -> None:
        """Link the run to the one that sent its request or job, and take that one's tags.

        `carrier` has headers by lower-case name: see `propagation.py`. Malformed ones are ignored.
        """

    @abstractmethod
    def carrier(self) -> dict[str, str]:
        """Return what the receiver of a request or job that is sent from here passes to `join`."""

    @abstractmethod
    def internal_error(self, error: Exception) -> None:
        """Report a failure in the integration itself. The node ends, and the run gets a gap."""

    @abstractmethod
    def read(self, source: str, function: str, real: Callable[[], Json], *, clock: bool) -> Json:
        """Return a clock or random value: `real()` while recording, the recorded one in replay.

        `source` is what is read, such as "time.time", and `function` names the code that reads it.
        `clock` says that the values are numbers that grow with time.
        """

    def verdict(self, check: str, function: str, real: Callable[[], Json]) -> Json:
        """Return the outcome of a signature's or password's `check`, which a replay cannot make."""
        return self.read(VERDICT + check, function, real, clock=False)

    def made_secret(self, secret: str) -> None:
        """Report a new token or session key, which must not be stored wherever it goes."""

    @abstractmethod
    def remark(self, kind: RemarkKind, name: str, value: object) -> None:
        """Record a `playhead.note` or a `playhead.check`."""

    @abstractmethod
    def store_variable(self, name: str, value: str | None) -> None:
        """Store in the node an environment variable, or the output of a command such as `uname`."""

    @property
    def is_stored(self) -> bool:
        """False in a request that has called no model, tool or agent, and may yet be discarded."""
        return True

    def hold_chunk(self, read: Callable[[], object]) -> None:
        """Report the chunk `read()`. It is not read if its request is discarded."""
        self.chunk(read())

    def task_started(self, lane: Lane, task: Any) -> None:
        """Report a new asyncio task, which runs in `lane`."""

    def after_background(self, callback: Callable[[], object]) -> None:
        """Call `callback` once the tasks and threads that this request has started have ended."""
        callback()

    def fill_cache(self, compute: Callable[[], Any]) -> tuple[Any, object]:
        """Compute a cache entry. Return it with its origin, or None, to pass to `hit_cache`."""
        return compute(), None

    def hit_cache(self, origin: object) -> bool:
        """Report the use of a cache entry. Return False if it must be computed again."""
        return True

    def forks(self) -> None:
        """Report that the process is about to fork."""

    @abstractmethod
    def numbered(self, name: str) -> str:
        """Return the name with its count in this node and lane: `fetch#1`, then `fetch#2`."""

    @abstractmethod
    def sync_point(self, site: str, *, yields: bool = False) -> Callable[[], None]:
        """Mark a point where threads synchronise, such as a queue operation at `site`.

        Return a callback to call at the moment of the operation, which records its order. With
        `yields`, an operation that is not in the recording lets the recorded ones go first.
        """

    @abstractmethod
    def spawn(self, name: str, *, needs_site: bool = True) -> Lane:
        """Return a new lane for a task or thread that is being started in this node.

        `needs_site` is False if it runs the application's code, whose calls have their own sites.
        """

    @abstractmethod
    def job(self, lane: Lane, *, application: bool, is_awaited: bool = False) -> ThreadJob:
        """Return a tracker for a function sent to another thread, where it runs in `lane`.

        `application` says that the function is the application's own, and not a library's.
        `is_awaited` says that its sender waits for it.
        """

    @abstractmethod
    def timer(self, site: str, delay: float, *, sleep: bool) -> Timer:
        """Return a tracker for a sleep, or else a timeout, of `delay` seconds at `site`."""


NULL_SCOPE = Scope()
"""The scope that records nothing and allows everything. It hides any outer scope."""

current: ContextVar[Scope | None] = ContextVar("playhead.scope", default=None)


class ProcessState:
    """Process-wide state. `scope` applies to code that has none in its context or thread."""

    scope: Scope | None = None
    integrations: ClassVar[dict[str, str]] = {}
    """The version of each framework that is hooked."""
    incompatible_hooks: ClassVar[dict[str, str]] = {}
    """The hooks that do not support the installed version of their library, with the reason."""
    watchers: tuple[Callable[[Call], CallScope | None], ...] = ()
    """Callbacks that get each call made outside any run. A replay finds stray calls with them."""
    blocks: ClassVar[dict[int, Scope]] = {}
    """A replay's scope by thread id, for code whose context was copied before the replay began."""


def local_scope() -> Scope | None:
    """Return the scope of this context, or else of this thread. Ignore `ProcessState.scope`."""
    return current.get() or (ProcessState.blocks.get(get_ident()) if ProcessState.blocks else None)


def active_scope() -> Scope | None:
    """Return the current scope: the context's, else the thread's, else the process's."""
    blocks = ProcessState.blocks
    return current.get() or (blocks.get(get_ident()) if blocks else None) or ProcessState.scope


def active_node() -> CallScope | None:
    """Return `active_scope().node`, or None if no scope is active. It is inlined for speed."""
    scope = (
        current.get()
        or (ProcessState.blocks and ProcessState.blocks.get(get_ident()))
        or ProcessState.scope
    )
    return scope.node if scope else None


class inside:
    """Make a scope current for a `with` block. The block must not contain a `yield`."""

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
            pass  # An unfinished coroutine that is garbage-collected is closed in another context.


def run_in(scope: Scope | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function with `scope` as the current one."""
    token = current.set(scope)
    try:
        return function(*args, **kwargs)
    finally:
        current.reset(token)
