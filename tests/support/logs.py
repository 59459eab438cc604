"""Holding a log's lock, and searching all that its folder holds."""

import contextlib
import subprocess
import sys
from pathlib import Path

from playhead_exporter.log import Log
from playhead_exporter.log.journal.reader import read_journals


@contextlib.contextmanager
def lock_held_elsewhere(folder):
    script = "import fcntl, sys; fcntl.lockf(f := open(sys.argv[1], 'w'), 2); print(); input()"
    command = [sys.executable, "-uc", script, Path(folder, "log.lock")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        try:
            yield
        finally:
            holder.kill()


def journaled(folder):
    """The bodies of all records in a log's journals, which a search of the files cannot see."""
    journals = read_journals(Path(folder))
    return b"".join(record.body or b"" for each in journals for record in each.records)


def all_content(folder):
    """The files of a log as they are, with its journals and its runs decoded."""
    log = Log.open(folder)
    runs = (log.read(run.id) for run in log.runs(None) if run.status != "erased")
    raw = [file.read_bytes() for file in Path(folder).iterdir()]
    return b"".join([*raw, journaled(folder), *(body for run in runs for body in run.bodies)])
