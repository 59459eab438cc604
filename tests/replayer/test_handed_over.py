"""Work that a replay gives to an older thread or task does not run for real, even afterwards."""

import asyncio
import os
import queue
import threading
from collections import deque

import pytest

import playhead

pytestmark = pytest.mark.usefixtures("log")


class Inbox:
    """A queue of the program's own making."""

    def __init__(self):
        self.items, self.changed = deque(), threading.Condition()

    def put(self, item):
        with self.changed:
            self.items.append(item)
            self.changed.notify()

    def get(self):
        with self.changed:
            self.changed.wait_for(lambda: self.items)
            return self.items.popleft()


@pytest.mark.parametrize("kind", [queue.Queue, queue.LifoQueue, queue.SimpleQueue, Inbox])
def test_a_thread_does_not_run_it_after_the_block(kind):
    jobs, sent, outcomes = kind(), [], queue.Queue()
    may_start = threading.Semaphore(0)
    send = playhead.tool(sent.append, name="send")

    def work():
        while (to := jobs.get()) is not None:
            may_start.acquire()
            try:
                with open(f"{to}.txt", "w"):
                    outcomes.put(send(to))
            except playhead.Divergence as error:
                outcomes.put(error)

    @playhead.agent
    def support(to):
        jobs.put(to)

    def then_let_it_work():
        may_start.release()
        return outcomes.get(timeout=30)

    (worker := threading.Thread(target=work)).start()
    with playhead.run("first") as run:
        support("ann")
    then_let_it_work()
    os.remove("ann.txt")
    with playhead.replay(run.id):
        support("ann")
    assert "with work that the replay gave it" in str(then_let_it_work())
    assert (sent, os.path.exists("ann.txt")) == (["ann"], False)
    jobs.put("bob")
    then_let_it_work()
    assert sent == ["ann", "bob"]
    jobs.put(None)
    worker.join()


def test_nor_does_a_task():
    sent = []
    send = playhead.tool(sent.append, name="send")

    async def main():
        jobs, outcomes = asyncio.Queue(), asyncio.Queue()

        async def work():
            while True:
                try:
                    outcomes.put_nowait(send(await jobs.get()))
                except playhead.Divergence as error:
                    outcomes.put_nowait(error)

        worker = asyncio.create_task(work())
        with playhead.run("first") as run:
            jobs.put_nowait("ann")
        await outcomes.get()
        with playhead.replay(run.id):
            jobs.put_nowait("ann")
        refusal = await outcomes.get()
        jobs.put_nowait("bob")
        await outcomes.get()
        worker.cancel()
        return refusal

    assert isinstance(asyncio.run(main()), playhead.Divergence)
    assert sent == ["ann", "bob"]
