"""Loads Playhead at Python's startup. `playhead record` and `replay` put it on `PYTHONPATH`."""

import importlib
import importlib.util
import os
import sys


def _start() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    # The environment's own `sitecustomize`, which this one hides, still has to run.
    this = sys.modules.pop("sitecustomize")
    try:
        if importlib.util.find_spec("sitecustomize") is not None:
            importlib.import_module("sitecustomize")
    finally:
        sys.modules.setdefault("sitecustomize", this)
        _attach()


def _attach() -> None:
    folder = os.environ.get("PLAYHEAD_COMMAND", "")
    if not os.path.isdir(folder):
        _join_a_replay()
        return  # This process has outlived the command, or was not started by one.
    if os.path.exists(os.path.join(folder, "serve")):
        folder = _in_a_fork(folder)
    try:
        from playhead.process.attach import attach

        if os.path.exists(os.path.join(folder, "wants_survey")):
            from playhead.process.preload import survey_at_exit

            survey_at_exit(folder)
        attach(folder)
    except Exception as error:
        if os.path.exists(os.path.join(folder, "attached")):
            return  # This is another Python, which the program itself started.
        try:
            with open(os.path.join(folder, "failure"), "w", errors="replace") as failure:
                failure.write(sys.executable + " could not start Playhead: " + repr(error))
        finally:
            if any(os.path.exists(os.path.join(folder, name)) for name in ("replay", "strict")):
                os._exit(2)  # Continuing would run live, or unrecorded.


def _join_a_replay() -> None:
    if os.environ.get("PLAYHEAD_IN_REPLAY"):
        try:
            importlib.import_module("playhead")
        except Exception as error:
            print(sys.executable, "could not start Playhead:", repr(error), file=sys.stderr)
            os._exit(2)  # Continuing would run live.


def _in_a_fork(folder: str) -> str:
    try:
        from playhead.process.fork_server import serve

        return serve(folder)
    except BaseException:
        os._exit(2)  # Continuing would run the program outside any replay.


_start()
