"""Shows that code really ran, in any process, even where a replay diverts its file writes.

The witness is a FIFO, which a replay neither diverts nor refuses. Each test has its own, named by
the variable WITNESS. The code under test writes a word to it, and the test calls `seen()`:

    Path(os.environ["WITNESS"]).write_text("refund ")
"""

import contextlib
import os
import tempfile

_readers = []


@contextlib.contextmanager
def watching():
    """Gives the path of a new FIFO, which `seen` reads during the block."""
    with tempfile.TemporaryDirectory(prefix="witness-") as folder:
        os.mkfifo(path := os.path.join(folder, "fifo"))
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as reader:
            _readers.append(reader)
            try:
                yield path
            finally:
                _readers.pop()


def seen():
    """The words that were written since the last look."""
    return (_readers[-1].read() or b"").decode().split()


def telling(word):
    """A line of Python that writes the word."""
    return f"import os, pathlib; pathlib.Path(os.environ['WITNESS']).write_text('{word} ')"


def stand_in_for(file):
    """For a program that appends to a file of its own. Call this before it is recorded."""
    os.link(os.environ["WITNESS"], file)
