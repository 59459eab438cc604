"""Kills the processes that write to the log in the current folder, and verifies it each time.

    python kill_writers.py WRITERS KILLS SEED

Each writer notes in `promises` every call that has returned to it. Few of them are flushed.
The figures go to stdout.
"""

import contextlib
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
from collections import Counter

import playhead
from playhead_exporter.log import verify
from playhead_exporter.log.journal import files, recovery, writer
from playhead_exporter.log.writer import Writer

STEPS = 3
LOG = ".playhead"

# A writer takes one turn for each step. Unpaced, they would write faster than verify can read.
turns, give_turns = os.pipe()
promises = os.open("promises", os.O_WRONLY | os.O_CREAT | os.O_APPEND)

# Moments that are too short to hit by chance. Whoever comes to one that is armed is killed there.
TRAPS = {
    "sealed, not wiped": (writer.Journal, "discard"),
    "half wiped": (files, "write_zeros"),
    "recovering": (recovery, "group_by_run"),
    "recovered, not wiped": (Writer, "keep_checkpoint"),
}


def set_trap(owner, name):
    armed, arm = os.pipe()
    os.set_blocking(armed, False)
    original = getattr(owner, name)

    def trapped(*arguments):
        with contextlib.suppress(BlockingIOError):
            os.read(armed, 1)
            os.kill(os.getpid(), signal.SIGKILL)
        return original(*arguments)

    setattr(owner, name, trapped)
    return arm


def promise(ticket, what):
    os.write(promises, f"{ticket} {what}\n".encode())


@playhead.tool
def work(ticket, step):
    more = bool(os.read(turns, 1))
    return {"more": more, "text": random.Random(f"{ticket} {step}").randbytes(3000).hex()}


@playhead.agent
def agent(ticket):
    for step in range(STEPS):
        more = work(ticket, step)["more"]
        promise(ticket, step)
        if random.Random(f"{ticket} {step}").random() < 0.2:
            assert playhead.flush(120)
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
            promise(ticket, "ended")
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


class Fleet:
    def __init__(self, count, seed):
        self.draw, self.figures = random.Random(seed), Counter()
        self.writers = [start_writer(number) for number in range(count)]

    def work(self):
        os.write(give_turns, b"." * len(self.writers))

    def kill(self, victim, how):
        os.kill(victim, signal.SIGKILL)
        self.replace(*os.waitpid(victim, 0), how)

    def replace(self, victim, status, how):
        assert status == signal.SIGKILL, "a writer ended by itself"
        self.writers.remove(victim)
        self.figures.update(["kills", how])
        self.writers.append(start_writer(f"k{self.figures['kills']}"))
        report = verify(LOG)
        assert report.intact, report
        self.figures["verified"] += report.trusted

    def kill_at_random(self):
        self.work()
        time.sleep(self.draw.uniform(0, 0.05))
        self.kill(self.draw.choice(self.writers), "at random")

    def kill_in_a_commit(self):
        self.work()
        for _ in range(2000):
            if (holder := committing()) in self.writers:
                return self.kill(holder, "holding the lock")
            time.sleep(0.0005)
        return None

    def kill_in_a_trap(self, how, arm):
        os.write(arm, b".")
        for turn in range(sys.maxsize):
            if how.startswith("recover") and turn % 20 == 0:
                # There has to be a journal to recover.
                os.kill(self.draw.choice(self.writers), signal.SIGKILL)
                self.replace(*os.waitpid(-1, 0), "at random")
            self.work()
            time.sleep(0.1)
            if (ended := os.waitpid(-1, os.WNOHANG))[0]:
                return self.replace(*ended, how)
        return None


def main(count, kills, seed):
    # Loaded once here, and not in each child.
    for module in "playhead.recorder.sinks.log", "wrapt":
        importlib.import_module(module)
    traps = {how: set_trap(*place) for how, place in TRAPS.items()}
    fleet = Fleet(count, seed)
    try:
        while not os.path.getsize("promises"):
            os.write(give_turns, b".")
            time.sleep(0.1)
            assert os.waitpid(-1, os.WNOHANG) == (0, 0), "a writer ended by itself"
        while fleet.figures["kills"] < kills:
            for how, arm in traps.items():
                fleet.kill_at_random()
                fleet.kill_in_a_commit()
                fleet.kill_in_a_trap(how, arm)
    finally:
        os.close(give_turns)
        statuses = [os.waitpid(pid, 0)[1] for pid in fleet.writers]
    assert statuses == [0] * count
    print(json.dumps(fleet.figures))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
