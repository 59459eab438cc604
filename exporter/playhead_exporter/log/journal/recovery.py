"""Recovery: signs into the log what processes that died have left in their journals."""

import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playhead_exporter.errors import PlayheadError
from playhead_exporter.files import sync_file
from playhead_exporter.log import backups, keys
from playhead_exporter.log.folder import private_key_for
from playhead_exporter.log.journal import files, layout
from playhead_exporter.log.journal.layout import Codec, DamagedJournalError, Header, StoredRecord
from playhead_exporter.log.journal.reader import NodeDecoder, group_by_run
from playhead_exporter.log.reader import Log
from playhead_exporter.log.storage import connections, store
from playhead_exporter.log.storage.folder_lock import try_lock
from playhead_exporter.log.storage.held_file import HeldFile
from playhead_exporter.log.storage.key_history import Lineage, read_lineage
from playhead_exporter.log.storage.lock import writers_lock
from playhead_exporter.log.types import Gap
from playhead_exporter.log.writer import Writer

_logger = logging.getLogger("playhead")


class _Database(NamedTuple):
    file: Path
    lineage: Lineage
    private: Ed25519PrivateKey | None


def recover(
    folder: Path,
    decode_node: NodeDecoder,
    signing_key: keys.KeySource = None,
    checkpoints: Path | None = None,
    timeout: float | None = None,
) -> bool:
    """Sign into the log the journals of dead processes. Return False if it must be tried again.

    A journal whose key is not available is skipped. This is safe to interrupt, since entries that
    the log has already are not added again.
    """
    try:
        if dead := _dead_journals(folder):
            if any(map(connections.open_at_fork, store.databases(folder))):
                return False
            with writers_lock(folder, timeout):
                databases = _databases(folder, signing_key)
                for path in dead if any(each.private for each in databases.values()) else ():
                    with suppress(FileNotFoundError), files.opened(path, os.O_RDWR) as file:
                        if try_lock(file) and not files.is_empty(file):
                            _recover(file, path, databases, decode_node, checkpoints)
    except (PlayheadError, OSError, store.DamagedLogError):
        return False
    return True


def _dead_journals(folder: Path) -> list[Path]:
    """Return the unlocked journals, oldest first, so that a node's states are sealed in order."""
    found = {}
    for path in files.journal_files(folder):
        with suppress(OSError), files.opened(path, os.O_RDWR) as file:
            if not files.is_empty(file) and try_lock(file, shared=True):
                found[path] = 0
                with suppress(DamagedJournalError):
                    found[path] = Header.parse(files.read_header(file)).time_ns
    return sorted(found, key=found.__getitem__)


def _databases(folder: Path, signing_key: keys.KeySource) -> dict[bytes, _Database]:
    # A reader needs no key, so an unreadable one is no error here.
    explicit, found = keys.readable_key(signing_key), {}
    for file in store.databases(folder):
        with store.snapshot(file) as database:
            name = store.read_checkpoint(database).origin
            private = private_key_for(database, explicit) or private_key_for(database, None)
            found[layout.log_id(name)] = _Database(file, read_lineage(database), private)
    return found


def _recover(
    file: HeldFile,
    path: Path,
    databases: dict[bytes, _Database],
    decode_node: NodeDecoder,
    checkpoints: Path | None,
) -> None:
    """Seal and wipe one locked journal, or rename it as rejected if it is damaged."""
    data = files.read_all(file)
    try:
        if not data.startswith(layout.WIPING):
            header = Header.parse(data)
            target = databases.get(header.log_id)
            if target is None or header.key not in (key.material for key in target.lineage):
                raise DamagedJournalError("it is not of this log")
            # A key that was rotated away may have leaked, so its journals are never signed.
            if target.private is None or header.key != target.lineage[-1].material:
                return
            if header.folder != path.parent.stat().st_ino:
                # This log is a copy. The original may still grow, so signing here would fork it.
                backups.close(target.file)
            writer = Writer.of_database(target.file, target.private, checkpoints)
            _seal(Codec(header, target.private), data, decode_node, writer)
    except DamagedJournalError as damage:
        rejected = path.with_name(f"{path.stem}-{os.urandom(4).hex()}{path.suffix}{files.REJECTED}")
        path.rename(rejected)
        _logger.warning(
            "playhead: the journal %s was edited or planted, or cut by a power failure: %s. "
            "Nothing from there on is signed. It is kept as %s.",
            *(path, damage, rejected.name),
        )
        return
    files.wipe(file)
    sync_file(file.fileno())


def _seal(codec: Codec, data: bytes, decode_node: NodeDecoder, writer: Writer) -> None:
    """Append the valid records to the log. Then raise `DamagedJournalError` if any was invalid."""
    log = Log(writer.folder)
    records: list[StoredRecord] = []
    damage = None
    try:
        for record in codec.decode(data):
            if record.body is None and not log.is_erased(record.run_id.hex()):
                raise DamagedJournalError(f"the record at byte {record.place.start} was blanked")
            records.append(record)
    except DamagedJournalError as error:
        damage = error
    runs = group_by_run(records, decode_node)
    gaps = [Gap(run_id, reason) for run_id, run in runs.items() for reason in run.gaps]
    if damage is not None:
        reason = "the rest of its journal was not as it was written"
        gaps += [Gap(run_id, reason) for run_id, run in runs.items() if not run.has_ended]
    spans = [span for run in runs.values() for span in run.spans.values()]
    if any(map(backups.is_closed, log.files())):  # A writer knows only its own database.
        sealed = {body for run_id in runs for body in _sealed_bodies(log, run_id)}
        spans = [span for span in spans if span.body not in sealed]
    writer.append(spans, gaps, "recovered", once=True)
    writer.keep_checkpoint()
    if damage is not None:
        raise damage


def _sealed_bodies(log: Log, run_id: str) -> tuple[bytes, ...]:
    try:
        return log.read(run_id).bodies
    except PlayheadError:  # The log lacks the run, or has erased it.
        return ()
