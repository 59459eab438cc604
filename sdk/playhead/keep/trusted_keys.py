"""Decides which keys `keep` adds to `playhead.keys`, and whether the recording is then trusted."""

from dataclasses import dataclass
from pathlib import Path

from playhead.envelope.recording import Recording
from playhead.keep.program import CommandRequiredError
from playhead.runtime.record_session import current_settings
from playhead.runtime.sources.locations import required_keys
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import trust


@dataclass(frozen=True)
class KeyChanges:
    files: dict[Path, bytes]
    """The path of `playhead.keys` mapped to its new content, or empty if nothing changes."""
    untrusted_keys: tuple[str, ...]
    """The keys that the recording needs but that remain untrusted."""
    warnings: tuple[str, ...]


def key_changes_for(
    source: Recording, kept: Recording, here: Path, root: Path, *, trusting: bool
) -> KeyChanges:
    """Return the keys to add to `playhead.keys` for `kept`. Other people's need `trusting`."""
    runs = kept, *kept.linked
    needed = [key for run in runs for key in (run.signer, *required_keys(run)) if key]
    own = current_settings().signing_key
    standings = {key: trust.key_status(key, here, root, own) for key in dict.fromkeys(needed)}
    for key in filter(None, [source.signer, *standings]):
        if trust.key_status(key, here, root, own) == "revoked":
            raise PlayheadError(
                f"The run was signed by {key}, which {trust.KEYS_FILE} revokes. Export it again "
                "under a newer key."
            )
    unknown = tuple(key for key, standing in standings.items() if standing == "unknown")
    untrusted_keys = () if trusting else unknown
    new = [key for key, each in standings.items() if each != "listed" and key not in untrusted_keys]
    file = trust.keys_file(here, root)
    warnings = [
        f"{file.name} now lists {key}, which signed the run that this one was derived from."
        for key in unknown
        if trusting and key != kept.signer
    ]
    files = {file: trust.with_keys_added(file, new)} if new else {}
    return KeyChanges(files, untrusted_keys, tuple(warnings))


def require_trust(source: Recording, kept: Recording, key_changes: KeyChanges) -> None:
    """Raise unless the kept recording will be trusted to run its stored command or entry point."""
    if kept.signer is None:
        raise CommandRequiredError(source, "comes from a span file, which is unsigned")
    if source.origin == "received":
        raise CommandRequiredError(source, "was received by `playhead collect`, not seen to happen")
    if not required_keys(kept):
        raise CommandRequiredError(source, "was derived from a run that no key saw happen")
    if keys := key_changes.untrusted_keys:
        either = ", or its source," if source.derived_from else ""
        raise PlayheadError(
            f"Run {source.id[:12]}{either} was signed by someone else: {' and '.join(keys)}. "
            f"Pass --trust to list {'those keys' if keys[1:] else 'that key'} in "
            f"{trust.KEYS_FILE}, which lets all that it signs run commands here. Or name the "
            "program yourself: `playhead keep RUN NAME -- python app.py`."
        )
