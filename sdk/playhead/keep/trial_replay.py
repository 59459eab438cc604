"""Replays a recording that `keep` pseudonymised, to check that its test will pass."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import replace

import playhead_semconv as semconv
from playhead.envelope.recording import Recording
from playhead.process import launch
from playhead.process.replay_command import replay_command
from playhead.replayer.options import Options
from playhead.runtime.ipc import IpcDirectory
from playhead.runtime.kept_recordings import KeptOptions, in_this_environment
from playhead_exporter.errors import PlayheadError

_TIMEOUT_SECONDS = 120


def check_replays(
    derived: Recording,
    kept: KeptOptions,
    original: Recording,
    original_command: Sequence[str],
    *,
    trusted: bool,
) -> list[str]:
    """Raise if `original` replays but `derived` does not. Otherwise return any warnings.

    `original_command` runs the original. `trusted` is whether the recording will be trusted once
    `keep` has listed its keys.
    """
    if (failure := _failure(_as_in_a_clone(derived, trusted), kept)) is None:
        return []
    as_it_was = replace(kept, command=in_this_environment(original_command))
    if _failure(_as_in_a_clone(original, trusted), as_it_was) is not None:
        return [
            "The test fails here, as it would with --as-is, so it is not known whether the "
            f"pseudonyms break it too. {failure}"
        ]
    raise PlayheadError(
        f"Nothing was kept: run {original.id[:12]} holds personal data, and does not replay with "
        f"pseudonyms in its place.\n{failure}\nIf the code computes with such a value, move that "
        "into a tool and record again. Or pass --as-is to keep the original, personal data and all."
    )


def _as_in_a_clone(recording: Recording, trusted: bool) -> Recording:
    """Return the recording as someone without its pseudonym key would load it."""
    root, *others = (replace(node, trusted=trusted) for node in recording.nodes)
    if semconv.RUN_PSEUDONYM_KEY_ID in root.attributes:
        root = replace(root, attributes={**root.attributes, semconv.RUN_PSEUDONYM_KEY_ID: "none"})
    linked = tuple(_as_in_a_clone(run, trusted) for run in recording.linked)
    return replace(recording, nodes=(root, *others), linked=linked)


def _failure(recording: Recording, kept: KeptOptions) -> str | None:
    """Replay as the test would, but with nothing live. Return why that fails, or None."""
    stated = kept.options
    options = Options(
        ignore=stated.ignore, skip=stated.skip, compare_stdout=stated.compare_stdout, app=stated.app
    )
    stored = recording.root.attributes.get(semconv.RUN_COMMAND, ()) if recording.trusted else ()
    try:
        with kept.with_env():
            command = kept.command or in_this_environment(stored)
            replayed = replay_command(recording, options, command, launch=_launch_quietly)
    except PlayheadError as error:
        return str(error)
    if replayed.divergence is not None:
        text = str(replayed.divergence)
        return None if recording.unfinished and "incomplete run stopped" in text else text
    result = replayed.report.result
    if result is None or not (recording.foreign or result.status == recording.status):
        return f"The replay does not end with the recorded status, {recording.status}."
    return None


def _launch_quietly(
    command: Sequence[str], ipc_dir: IpcDirectory, variables: Mapping[str, str], _: int | None
) -> int:
    """Run the command with a timeout, discarding its output, which may hold personal data."""
    environment = launch.environment_for(command, ipc_dir, variables)
    null = subprocess.DEVNULL
    try:
        process = subprocess.Popen(
            command, env=environment, stdin=null, stdout=null, stderr=null, start_new_session=True
        )
    except OSError as error:
        raise launch.start_error(command, error.strerror) from None
    try:
        return process.wait(_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise PlayheadError(f"The replay did not end within {_TIMEOUT_SECONDS} s.") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
