"""The public functions `init()`, `replay()`, `load()` and `flush()`.

Each imports what it needs when it is called, so that `import playhead` stays fast.
"""

from __future__ import annotations

# Import `logging` first. Fork handlers run in reverse order of registration, so a fork then takes
# our lock before that of `logging`, which an import in progress may need.
import logging  # noqa: F401
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Literal

from playhead.boundary.scope import NULL_SCOPE, inside
from playhead.envelope.recording import Recording
from playhead.runtime.sources.refs import Logs, Ref

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from playhead.runtime import replay_session
    from playhead_exporter.redact import RuleItem
else:

    class _LazyReplaySession:
        """Lets `typing.get_type_hints(replay)` find `Replay`, which is slow to import."""

        @property
        def Replay(self) -> type:
            with importing():
                from playhead.runtime.replay_session import Replay
            return Replay

    replay_session = _LazyReplaySession()

Strings = str | Iterable[str] | None
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None

_importing = threading.RLock()


def _after_fork() -> None:
    with suppress(RuntimeError):  # Another thread imported this module once the fork had begun.
        _importing.release()


if hasattr(os, "register_at_fork"):
    # A forked child would wait forever for a module that another thread was importing.
    os.register_at_fork(
        before=_importing.acquire, after_in_parent=_after_fork, after_in_child=_after_fork
    )


@contextmanager
def importing() -> Iterator[None]:
    """Run the block's imports outside any run, and on one thread at a time.

    Two threads that import a package's modules in opposite orders can fail. Use this only in calls
    from the user's program: during the import of one of Playhead's own modules it could deadlock.
    """
    with _importing, inside(NULL_SCOPE):
        yield


def init(
    log: str | os.PathLike[str] | None = None,
    *,
    signing_key: str | os.PathLike[str] | None = None,
    redact: RuleItem | Iterable[RuleItem] | None = None,
    pseudonym_key: str | bytes | os.PathLike[str] | None = None,
    skip: Iterable[str] | None = None,
    propagate: Iterable[str] | None = None,
    application: Iterable[str] | None = None,
    disable: Iterable[str] | None = None,
    build_id: str | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    export: bool | None = None,
    export_content: bool | None = None,
    tracer_provider: TracerProvider | Literal["global"] | None = None,
    strict: bool | None = None,
    per_request: bool | None = None,
) -> None:
    """Record from now on. Each outermost agent is a run, as is any call outside of one.

    Each setting may also be given as `PLAYHEAD_<NAME>`, or under `[tool.playhead]`:

    - `log`: the log's folder. The default is `.playhead`.
    - `signing_key`: an Ed25519 key, as a path or PEM text. By default one is made for the log.
    - `redact`: personal data to remove: `"email"`, `"phone"`, `"card"`, `"iban"`, `"ssn"`,
      `"field:a.b"`, patterns, and functions from text to text. Credentials are always removed.
    - `pseudonym_key`: the key for pseudonyms, as a path or text. By default one is made.
    - `skip`: URL patterns to leave out.
    - `propagate`: your own hosts. Requests to them get the run's id and tags, as W3C trace context.
    - `application`: installed packages whose clock and random reads are to be recorded.
    - `disable`: hooks to leave out.
    - `build_id`: what to call this build. The default is the git commit.
    - `checkpoints`: a folder, best on other storage, that gets checkpoints as the log grows.
    - `export`: False sends no spans, even if `OTEL_EXPORTER_OTLP_ENDPOINT` is set.
    - `export_content`: send prompts, arguments and results too, and not only metadata.
    - `tracer_provider`: hand the spans to this provider, or the `"global"` one, and not to that
      endpoint.
    - `strict`: raise `PlayheadError` if recording fails, as on a full disk. By default that logs
      one warning, and the program continues.
    - `per_request`: in a service, make each request or job that calls a model, a tool or an agent
      one run. Call `init` before the application is imported, so that its start-up is recorded.

    Raises `PlayheadError` if a setting is wrong. Calling it again changes the settings for the
    runs that begin afterwards. The `redact` rules add up, but a function has to be given again.
    In a replay it records nothing.
    """
    arguments = dict(locals())
    with importing():
        from playhead.runtime.record_session import start
        from playhead.runtime.settings import resolve

    start(resolve(**arguments))


def flush(timeout: float = 30.0) -> bool:
    """Wait until everything recorded so far is in the log. Return False if something is not.

    It also waits for a backend while that keeps responding, but the result is only about the log.
    """
    return bool(real(timeout)) if (real := _if_recording("flush")) else True


async def aflush(timeout: float = 30.0) -> bool:
    """Do what `flush()` does, without blocking the event loop."""
    return bool(await real(timeout)) if (real := _if_recording("aflush")) else True


def _if_recording(name: str) -> Any:
    """Return the function `name` of `record_session`, or None if that is not imported yet.

    It is not imported here: there would be nothing to flush, and at exit an import could fail.
    """
    return getattr(sys.modules.get("playhead.runtime.record_session"), name, None)


def load(ref: Ref, *, log: Logs = None) -> Recording:
    """Read a recording. This imports and runs nothing that the recording names.

    `ref` is a run id or its prefix, `"last"`, the path of a bundle or of span files that hold one
    run, or a `Recording`. A run is looked for in `log`: a log, a span file, a folder of either,
    or a list of them. The default is the log of the settings.
    """
    with importing():
        from playhead.runtime.sources.load import load as load_recording

    with inside(NULL_SCOPE):  # Reading a log must not count as a file read of the current run.
        return load_recording(ref, log=log)


def replay(
    ref: Ref,
    *,
    live: Strings = None,
    fallback: Strings = None,
    override: Mapping[str, Any] | None = None,
    match: Literal["strict", "order"] = "strict",
    ignore: Strings = None,
    faults: Strings = None,
    skip: Strings = None,
    allow_hosts: Strings = None,
    allow_writes: Paths = None,
    compare_stdout: bool = True,
    app: str | None = None,
    log: Logs = None,
) -> replay_session.Replay:
    """Run a block against a recording, with `with` or `async with`. `ref` is as for `load()`.

    - `live`: selectors of nodes to execute. Their children are still stubbed unless named too.
    - `fallback`: selectors of nodes to execute only where nothing recorded matches.
    - `override`: by selector, a value to return or an exception to raise in place of the answer.
    - `match`: with `"order"`, a call whose input differs gets the next recorded answer.
    - `ignore`: selectors and paths to leave out of matching and of the digests compared.
    - `faults`: `KIND[@SELECTOR]`. Each node gets it once, and a retry gets the recorded answer.
    - `skip`: URL patterns to leave out, besides those that the recording left out.
    - `allow_hosts`: hosts that the network guard lets through.
    - `allow_writes`: files and folders that are written for real. Other writes are diverted.
    - `compare_stdout`: False leaves the standard output of a recorded command uncompared.
    - `app`: for a request or job, the `MODULE:NAME` of the application or of its factory.

    Leaving the block raises `Divergence` if the program did not do what was recorded.
    """
    with importing():
        from playhead.replayer.options import Options, as_strings

    options = Options(
        live=as_strings(live, "live"),
        fallback=as_strings(fallback, "fallback"),
        override={} if override is None else override,
        faults=as_strings(faults, "faults"),
        match=match,
        ignore=as_strings(ignore, "ignore"),
        skip=as_strings(skip, "skip"),
        allow_hosts=as_strings(allow_hosts, "allow_hosts"),
        allow_writes=as_strings(allow_writes, "allow_writes"),
        compare_stdout=compare_stdout,
        app=app,
    )
    return replay_session.Replay(load(ref, log=log), options)
