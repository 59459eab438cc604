"""Kills the processes that write to the log in the current folder, and verifies it each time.

    python kill_writers.py WRITERS KILLS SEED

Each writer notes in `promises` what `flush()` has told it is on disk. The figures go to stdout.
"""

import fcntl
import importlib
import json
import os
import random
import signal
import struct
import sys
import time
import traceback

import playhead
from playhead_exporter.log import verify

STEPS = 3
LOG = ".playhead"

# A writer takes one turn for each step. Unpaced, they would write faster than verify can read.
turns, give_turns = os.pipe()
promises = os.open("promises", os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def promise(ticket, what):
    os.write(promises, f"{ticket} {what}\n".encode())


def flush(ticket, what):
    if not playhead.flush(120):
        raise RuntimeError("flush() failed")
    promise(ticket, what)


@playhead.tool
def work(ticket, step):
    more = bool(os.read(turns, 1))
    return {"more": more, "text": random.Random(f"{ticket} {step}").randbytes(3000).hex()}


@playhead.agent
def agent(ticket):
    for step in range(STEPS):
        more = work(ticket, step)["more"]
        flush(ticket, step)
    promise(ticket, "returning")
    return more


def start_writer(number):
    if pid := os.fork():
        return pid
    try:
        os.close(give_turns)
        playhead.init()
        for run in range(sys.maxsize):
            more = agent(ticket := f"{number}.{run}")
            flush(ticket, "ended")
            if not more:
                os._exit(0)
    except BaseException:
        traceback.print_exc()
    os._exit(1)


def committing():
    """The process that holds the writers' lock, where Linux can say."""
    if sys.platform != "linux" or not os.path.exists(lock := f"{LOG}/log.lock"):
        return None
    with open(lock, "rb") as file:
        asked = struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0)
        kind, *_, pid = struct.unpack("hhqqi4x", fcntl.fcntl(file, fcntl.F_GETLK, asked))
    return None if kind == fcntl.F_UNLCK else pid


def main(count, kills, seed):
    # Loaded once here, and not in each child.
    for module in "playhead.record.log_sink", "playhead_exporter.log.writer", "wrapt":
        importlib.import_module(module)
    draw = random.Random(seed)
    writers = [start_writer(number) for number in range(count)]
    figures = {"kills": 0, "in_commits": 0, "verified": 0}
    try:
        while not os.path.getsize("promises"):
            os.write(give_turns, b".")
            time.sleep(0.1)
            assert os.waitpid(-1, os.WNOHANG) == (0, 0), "a writer ended by itself"
        for kill in range(kills):
            os.write(give_turns, b"." * count)
            time.sleep(draw.uniform(0, 0.05))
            # Every other kill is for whoever is in the middle of a commit.
            holder = committing()
            victim = holder if kill % 2 and holder in writers else draw.choice(writers)
            os.kill(victim, signal.SIGKILL)
            writers.remove(victim)
            assert os.waitpid(victim, 0)[1] == signal.SIGKILL, "a writer ended by itself"
            writers.append(start_writer(count + kill))
            report = verify(LOG)
            assert report.intact, report
            figures["kills"] += 1
            figures["in_commits"] += victim == holder
            figures["verified"] += report.trusted
    finally:
        os.close(give_turns)
        statuses = [os.waitpid(pid, 0)[1] for pid in writers]
    assert statuses == [0] * count
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
