"""Appends to the journal of the recording process."""

from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playhead_exporter.files import sync_file, sync_folder
from playhead_exporter.log.journal import files
from playhead_exporter.log.journal.layout import HEADER_SIZE, Codec, Header, JournalRecord
from playhead_exporter.log.storage.folder_lock import folder_lock, unlock

_LOCK_SECONDS = 2.0


class Journal:
    """An open, locked journal. Use it from one thread at a time. Its methods raise `OSError`."""

    def __init__(self, folder: Path, private: Ed25519PrivateKey, log_name: str) -> None:
        header = Header.new(private, log_name, folder.stat().st_ino)
        self._codec = Codec(header, private)
        self._file, self.path, self.dead_journals = files.claim(folder)
        # The offset and the MAC change together, so an append that is interrupted can be repeated.
        self._end = HEADER_SIZE, b""
        self._used, self._synced = HEADER_SIZE, 0
        try:
            files.write_at(self._file, bytes(header), 0)
        except OSError:
            self.close()
            raise

    @property
    def is_held(self) -> bool:
        """False if the recorded program closed or deleted the file, which also drops its lock."""
        try:
            return self._file.fileno() >= 0
        except OSError:
            return False

    @property
    def has_records(self) -> bool:
        return self._end[0] > HEADER_SIZE

    def append(self, record: JournalRecord) -> None:
        """Write a record. Once this returns, it survives even if the process is killed."""
        offset, mac = self._end
        data, mac = self._codec.encode(record, mac)
        self._used = offset + len(data)
        files.write_at(self._file, data, offset)
        self._end = self._used, mac

    def sync(self) -> None:
        """Flush the appended records to disk, so that they survive a power cut."""
        if (end := self._end[0]) > self._synced:
            sync_file(self._file.fileno())
            if not self._synced:
                sync_folder(self.path.parent)
            self._synced = end

    def discard(self) -> None:
        """Wipe and close the file, once all of it is in the log. May raise `LogBusyError`."""
        try:
            with folder_lock(self.path.parent, _LOCK_SECONDS):
                files.wipe(self._file, self._used)
        finally:
            self.close()

    def close(self) -> None:
        """Unlock and close the file, leaving its records for recovery."""
        unlock(self._file)
        self._file.close()
