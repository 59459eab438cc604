"""Keys and erasure, for the log and with the key that the settings name."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from playhead.runtime.places import log_path, log_paths
from playhead.runtime.recording import current_settings
from playhead.runtime.refs import Logs
from playhead.runtime.settings import current_folder
from playhead_exporter import log as signed_log
from playhead_exporter.errors import PlayheadError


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
        and not (ready := signed_log.readiness(folders[0], own)).exists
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
    done = signed_log.rotate(log_path(log), signing_key=current_settings().signing_key, to=to)
    _keep_checkpoints(log_path(log))
    return done


def erase(log: Logs, run_ids: Sequence[str]) -> list[str]:
    erased: list[str] = []
    for each in map(signed_log.Log.open, paths := log_paths(log)):
        held = list(filter(each.ids, run_ids)) if paths[1:] else run_ids
        erased += signed_log.erase(each.path, held, signing_key=current_settings().signing_key)
        _keep_checkpoints(each.path)
    return list(dict.fromkeys(erased))


def _keep_checkpoints(log: Path) -> None:
    settings = current_settings()
    # The folder is that of the settings' log. Another log's checkpoint would fail that one.
    if settings.checkpoints and log.resolve() == settings.log.resolve():
        try:
            for head in signed_log.Log.open(log).heads():
                signed_log.keep_checkpoint(settings.checkpoints, head.checkpoint)
        except PlayheadError as error:
            # The change is made, and its report must still be printed.
            warnings.warn(f"No checkpoint of this change was kept. {error}", stacklevel=1)
