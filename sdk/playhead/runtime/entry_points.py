"""Finds a run's entry point (its outermost decorated function) and the arguments to pass it."""

import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any, cast

import playhead_semconv as semconv
from playhead.boundary.decorators import marked
from playhead.boundary.signatures import signature_of
from playhead.envelope import values
from playhead.envelope.recording import FOREIGN_ROOT, STARTUP_ROOT, Recording
from playhead.envelope.values.classes import importable_name
from playhead.runtime.sources.locations import is_trusted, required_keys
from playhead_exporter.errors import PlayheadError

_REMEDY = (
    "Call it yourself inside `with playhead.replay(...)`, or name the command: "
    "`playhead replay RUN -- python app.py`."
)
_APP_REMEDY = "Name its application with `--app MODULE:NAME`."
_ROOT_DESCRIPTIONS = {
    "block": "a run() block",
    "command": "a whole command",
    FOREIGN_ROOT: "a trace of other instrumentation",
}


class CannotRunError(PlayheadError):
    """The stored entry point or command cannot be run."""


def require_trust(recording: Recording) -> None:
    """Raise `CannotRunError` if the recording is untrusted, so its stored program must not run."""
    if recording.trusted:
        return
    if recording.origin == "unsealed":
        cause = "is not sealed yet, and so is unsigned"
    elif recording.signer is None:
        cause = "is unsigned"
    elif recording.origin == "derived" and not required_keys(recording):
        cause = "was derived from a run that no key saw happen"
    elif recording.origin == "derived":
        strangers = " and ".join(key for key in required_keys(recording) if not is_trusted(key))
        cause = (
            "is derived, and is trusted only if both its signer and its source's are (to trust "
            f"them, add {strangers} to playhead.keys)"
        )
    elif is_trusted(recording.signer):  # The key is trusted, so the origin must be the reason.
        cause = "was received by `playhead collect`, which did not see it happen"
    else:
        cause = (
            f"was not recorded under a trusted key (to trust its signer, add {recording.signer} "
            "to playhead.keys, unless `playhead collect` received it: such a run is never trusted)"
        )
    raise CannotRunError(
        f"Run {recording.id} {cause}, so its stored command or entry point is not run. "
        + (_APP_REMEDY if recording.is_inbound else _REMEDY)
    )


def stored_entry_point(recording: Recording) -> str:
    """Return the entry point as `module:name`. Raise if there is none or it is not trusted."""
    entry = recording.root.attributes.get(semconv.RUN_ENTRY_POINT)
    if recording.form == STARTUP_ROOT:
        raise CannotRunError(
            f"Run {recording.id} is the start-up of a process, which is replayed as part of that "
            "process's other runs. `playhead runs` lists those."
        )
    if not isinstance(entry, str) and recording.is_inbound:
        raise CannotRunError(
            f"Run {recording.id} is a {recording.form} to an application that is in no global "
            f"variable, and has no factory with plain arguments. {_APP_REMEDY}"
        )
    if not isinstance(entry, str):
        form = recording.root.attributes.get(semconv.RUN_ROOT)
        what = _ROOT_DESCRIPTIONS.get(str(form), "one call")
        raise CannotRunError(f"Run {recording.id} is {what}, and has no entry point. {_REMEDY}")
    require_trust(recording)
    return entry


def find(recording: Recording) -> Callable[..., Any]:
    """Import and return the recording's entry point, or raise `CannotRunError`."""
    entry = stored_entry_point(recording)
    if (function := marked.get(entry)) is not None and "<locals>" in entry:
        return function
    module_name, _, name = entry.partition(":")
    if "<" in name:
        raise CannotRunError(
            f"{entry} is defined inside a function, and cannot be imported. {_REMEDY}"
        )
    try:
        module = import_module(module_name, recording.root.attributes.get(semconv.RUN_ENTRY_FILE))
    except Exception as error:
        raise CannotRunError(
            f"The entry point {entry} cannot be imported from {os.getcwd()} ({error!r}). Change to "
            f"the folder that it was recorded in. Or: {_REMEDY}"
        ) from error
    found: Any = module
    for part in name.split("."):
        found = getattr(found, part, None)
    # Only a decorated function is safe to call: any other would run for real. The recorded name may
    # refer to the undecorated one, as in `agent = playhead.agent(plan)`.
    for candidate in (found, *vars(module).values()):
        if _is_decorated(candidate, entry):
            return cast("Callable[..., Any]", candidate)
    raise CannotRunError(f"{entry} is gone, or is no longer marked for Playhead. {_REMEDY}")


def called_on_import(recording: Recording) -> CannotRunError:
    return CannotRunError(
        f"The entry point {stored_entry_point(recording)} is called as its module is imported. Put "
        'that call under `if __name__ == "__main__"`, or name the command: '
        "`playhead replay RUN -- python app.py`."
    )


def arguments(recording: Recording, function: Callable[..., Any]) -> inspect.BoundArguments:
    """Decode the recorded input, and bind it to the parameters of `function`."""
    signature = signature_of(function)
    stored = recording.root.arguments_data
    if "$type" in stored:
        stored = {name: values.encode(value) for name, value in recording.input.items()}
    given: dict[str, Any] = {}
    for name, data in stored.items():
        try:
            given[name] = values.decode(data, imports=recording.trusted)
        except values.DecodeError as error:
            parameter = signature.parameters.get(name)
            if parameter is None or parameter.default is parameter.empty:
                raise CannotRunError(
                    f"The argument {name} cannot be rebuilt. {error} {_REMEDY}"
                ) from None
    args, kwargs = [], {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            args.extend(given.pop(name, ()))
        elif parameter.kind is parameter.VAR_KEYWORD:
            continue
        elif name not in given and parameter.default is parameter.empty:
            raise CannotRunError(
                f"{recording.name} needs the argument {name}, which the recording does not hold: "
                f"self, cls and excluded arguments are not stored. {_REMEDY}"
            )
        elif parameter.kind is parameter.KEYWORD_ONLY:
            kwargs[name] = given.pop(name, parameter.default)
        else:
            args.append(given.pop(name, parameter.default))
    try:
        return signature.bind(*args, **kwargs, **given)
    except TypeError as error:
        raise CannotRunError(
            f"The recorded input no longer fits {recording.name}: {error}. {_REMEDY}"
        ) from None


def _is_decorated(function: Any, entry: str) -> bool:
    wanted = marked.get(entry)
    function = function.__func__ if type(function) is MethodType else function
    if wanted is None or type(function) not in (FunctionType, type(wanted)):
        return False
    return inspect.unwrap(function, stop=lambda each: each is wanted) is wanted


def import_module(name: str, script: str | None) -> ModuleType:
    """Import a module from the current folder, or from `script`, its file, if that is given."""
    if name not in sys.modules and importable_name("__main__") == name:
        return sys.modules["__main__"]  # The script is replaying itself.
    if os.getcwd() not in sys.path and "" not in sys.path:
        sys.path.insert(0, os.getcwd())
    if script is None:
        return importlib.import_module(name)
    path = Path(script).resolve()
    if "." in name or path.name == "__init__.py":
        sys.path.insert(0, str(path.parents[name.count(".") + (path.name == "__init__.py")]))
        return importlib.import_module(name)
    loaded = sys.modules.get(name)
    if loaded is not None and Path(getattr(loaded, "__file__", None) or "").resolve() == path:
        return loaded
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))  # As Python does for a script.
    sys.modules[name] = module
    try:
        loader.exec_module(module)
    except BaseException:
        sys.modules.pop(name, None)
        raise
    finally:
        if loaded is not None:
            sys.modules[name] = loaded
    return module
