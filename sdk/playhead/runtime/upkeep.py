"""Keys and erasure, for the log and with the key that the settings name."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from playhead.runtime.journals import Journals, catch_up
from playhead.runtime.places import log_path, log_paths
from playhead.runtime.recording import checkpoints_of, current_settings
from playhead.runtime.refs import Logs
from playhead.runtime.settings import current_folder
from playhead_exporter import log as signed_log
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log.scratch import remove_abandoned_scratch


@dataclass(frozen=True)
class Keys:
    keys: tuple[str, ...]
    """One for the log, and one for each sibling that has another."""
    retired: tuple[str, ...] = ()
    untrusted: tuple[str, ...] = ()


def keys_of(log: Logs) -> Keys:
    folders, own = log_paths(log), current_settings().signing_key
    if (
        not folders[1:]
        and not (ready := signed_log.readiness(folders[0], own, try_writing=False)).exists
        and ready.key
    ):
        return Keys((ready.key,))
    heads = [head for folder in folders for head in signed_log.Log.open(folder).heads()]
    untrusted = (
        head.key
        for head in heads
        if not signed_log.is_trusted(head.key, current_folder(), own, earlier=head.retired_keys)
    )
    return Keys(
        tuple(dict.fromkeys(head.key for head in heads)),
        tuple(dict.fromkeys(key for head in heads for key in head.retired_keys)),
        tuple(dict.fromkeys(untrusted)),
    )


def rotate(log: Path | None, to: Path | None) -> signed_log.Rotation:
    catch_up(path := log_path(log))  # A journal is recovered only under the log's present key.
    key, checkpoints = current_settings().signing_key, checkpoints_of(path)
    done = signed_log.rotate(path, signing_key=key, to=to, checkpoints=checkpoints)
    _keep_checkpoints(path)
    return done


def erase(log: Logs, run_ids: Sequence[str]) -> list[str]:
    erased: list[str] = []
    key = current_settings().signing_key
    remove_abandoned_scratch()
    for each in map(signed_log.Log.open, paths := log_paths(log)):
        held = run_ids
        if paths[1:]:
            unsealed = Journals(each)
            held = [run_id for run_id in run_ids if each.ids(run_id) or unsealed.holds(run_id)]
        erased += signed_log.erase(
            each.path, held, signing_key=key, checkpoints=checkpoints_of(each.path)
        )
        _keep_checkpoints(each.path)
    return list(dict.fromkeys(erased))


def _keep_checkpoints(log: Path) -> None:
    if folder := checkpoints_of(log):
        try:
            for head in signed_log.Log.open(log).heads():
                signed_log.keep_checkpoint(folder, head.checkpoint)
        except PlayheadError as error:
            # The change is made, and its report must still be printed.
            warnings.warn(f"No checkpoint of this change was kept. {error}", stacklevel=1)
