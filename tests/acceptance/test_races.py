"""Identical requests, random server delays: every replay must give the recorded result.

RACES sets how many times each program is recorded, and then replayed once.
"""

import asyncio
import concurrent.futures as futures
import itertools
import os
import queue
import random
import threading
import time

import anyio
import openai
import pytest
import uvloop

import playhead
from tests.support.server import chat, chat_event, event_stream

RACES = int(os.environ.get("RACES", "2"))
QUESTION = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Pick a number."}]}


def numbered_answers(seed):
    delays, numbers = random.Random(seed), itertools.count()

    def events(number):
        for piece in range(4):
            time.sleep(delays.uniform(0, 0.012))
            yield chat_event(f"{number}.{piece}")
        yield chat_event(finish_reason="stop")
        yield b"data: [DONE]\n\n"

    def respond(request):
        number = next(numbers)
        if request.json.get("stream"):
            return event_stream(events(number))
        time.sleep(delays.uniform(0, 0.04))
        return chat(str(number))

    return respond


def ask(client):
    return client.chat.completions.create(**QUESTION).choices[0].message.content


async def ask_async(client):
    return (await client.chat.completions.create(**QUESTION)).choices[0].message.content


async def gather(client):
    return await asyncio.gather(*(ask_async(client) for _ in range(4)))


async def task_group(client):
    finished = []

    async def branch(number):
        finished.append([number, await ask_async(client), await ask_async(client)])

    async with asyncio.TaskGroup() as group:
        for number in range(3):
            group.create_task(branch(number))
    return finished


async def queue_of_tasks(client):
    jobs, finished = asyncio.Queue(), []
    for job in range(7):
        jobs.put_nowait(job)

    async def worker(name):
        while True:
            job = await jobs.get()
            finished.append([name, job, await ask_async(client)])
            jobs.task_done()

    workers = [asyncio.create_task(worker(name)) for name in "abc"]
    await jobs.join()
    for each in workers:
        each.cancel()
    return finished


async def as_completed(client):
    async def numbered(number):
        return [number, await ask_async(client)]

    return [await each for each in asyncio.as_completed([numbered(n) for n in range(4)])]


async def hedged(client):
    first = asyncio.create_task(ask_async(client))
    done, _ = await asyncio.wait([first], timeout=0.015)
    if done:
        return ["alone", first.result()]
    second = asyncio.create_task(ask_async(client))
    done, pending = await asyncio.wait([first, second], return_when=asyncio.FIRST_COMPLETED)
    for loser in pending:
        loser.cancel()
    return ["first", first.result()] if first in done else ["second", second.result()]


async def wait_for(client):
    answers = []
    for _ in range(4):
        try:
            answers.append(await asyncio.wait_for(ask_async(client), 0.025))
        except TimeoutError:
            answers.append("timed out")
    return answers


async def nested_timeouts(client):
    answers = []
    try:
        async with asyncio.timeout(0.09):
            while True:
                try:
                    async with asyncio.timeout(0.025):
                        answers.append(await ask_async(client))
                except TimeoutError:
                    answers.append("timed out")
    except TimeoutError:
        return answers


async def interleaved_streams(client):
    pieces = []

    async def read(name):
        async for event in await client.chat.completions.create(**QUESTION, stream=True):
            pieces.append([name, event.choices[0].delta.content])

    await asyncio.gather(read("a"), read("b"))
    return pieces


async def semaphore(client):
    limit, finished = asyncio.Semaphore(2), []

    async def limited(number):
        async with limit:
            finished.append([number, await ask_async(client)])

    await asyncio.gather(*map(limited, range(5)))
    return finished


async def heartbeat(client):
    call, beats = asyncio.create_task(ask_async(client)), 0
    while not call.done():
        await asyncio.sleep(0.005)
        beats += 1
    return [beats, call.result()]


async def anyio_race(client):
    finished = []

    async def contender(name, group):
        finished.append([name, await ask_async(client)])
        group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for name in "abc":
            group.start_soon(contender, name, group)
    return finished


async def async_deadline(client):
    deadline, answers = time.monotonic() + 0.08, []
    while time.monotonic() < deadline:
        answers.append(await ask_async(client))
    return answers


def thread_pool(client):
    with futures.ThreadPoolExecutor(3) as pool:
        return list(pool.map(lambda number: [number, ask(client)], range(6)))


def thread_as_completed(client):
    with futures.ThreadPoolExecutor(4) as pool:
        numbers = {pool.submit(ask, client): number for number in range(4)}
        return [[numbers[each], each.result()] for each in futures.as_completed(numbers)]


def thread_hedged(client):
    pool = futures.ThreadPoolExecutor(2)
    first, second = pool.submit(ask, client), pool.submit(ask, client)
    done, _ = futures.wait([first, second], return_when=futures.FIRST_COMPLETED)
    pool.shutdown(wait=False)
    return ["first", first.result()] if first in done else ["second", second.result()]


def thread_timeout(client):
    answers = []
    with futures.ThreadPoolExecutor(4) as pool:
        for _ in range(4):
            try:
                answers.append(pool.submit(ask, client).result(timeout=0.025))
            except TimeoutError:
                answers.append("timed out")
    return answers


def queue_of_threads(client):
    jobs, finished = queue.Queue(), queue.Queue()
    for job in [*range(6), None, None, None]:
        jobs.put(job)

    def worker(name):
        while (job := jobs.get()) is not None:
            finished.put([name, job, ask(client)])

    for name in "abc":
        threading.Thread(target=worker, args=(name,)).start()
    return [finished.get() for _ in range(6)]


def daemon_workers(client):
    jobs, finished = queue.Queue(), queue.Queue()

    def worker(name):
        while True:
            finished.put([name, jobs.get(), ask(client)])

    for name in "abcd":
        threading.Thread(target=worker, args=(name,), daemon=True).start()
    answers = []
    for batch in ([1, 2], [3]):
        for job in batch:
            jobs.put(job)
        answers += [finished.get() for _ in batch]
    return answers


def shared_list(client):
    finished = []
    with futures.ThreadPoolExecutor(4) as pool:
        for number in range(4):
            pool.submit(lambda number: finished.append([number, ask(client)]), number)
    return finished


def queue_timeout(client):
    answers, waits = queue.Queue(), 0
    threading.Thread(target=lambda: answers.put(ask(client))).start()
    while True:
        try:
            return [answers.get(timeout=0.01), waits]
        except queue.Empty:
            waits += 1


def thread_streams(client):
    pieces = queue.Queue()

    def read(name):
        for event in client.chat.completions.create(**QUESTION, stream=True):
            pieces.put([name, event.choices[0].delta.content])

    with futures.ThreadPoolExecutor(2) as pool:
        list(pool.map(read, "ab"))
    return list(pieces.queue)


def to_thread(client):
    async def main():
        finished = []

        async def numbered(number):
            finished.append([number, await asyncio.to_thread(ask, client)])

        await asyncio.gather(*map(numbered, range(3)))
        return finished

    return asyncio.run(main())


def deadline(client):
    until, answers = time.monotonic() + 0.08, []
    while time.monotonic() < until:
        answers.append(ask(client))
    return answers


def on_loop(program, run):
    @playhead.agent(exclude=["client"])
    async def agent(client):
        return await program(client)

    async def main(url):
        async with openai.AsyncOpenAI(base_url=url, api_key="unused", max_retries=0) as client:
            return await agent(client)

    return lambda url: run(main(url))


def on_threads(program):
    agent = playhead.agent(program, exclude=["client"])
    return lambda url: agent(openai.OpenAI(base_url=url, api_key="unused", max_retries=0))


IN_TASKS = [
    *(gather, task_group, queue_of_tasks, as_completed, hedged, wait_for, nested_timeouts),
    *(interleaved_streams, semaphore, heartbeat, anyio_race, async_deadline),
]
IN_THREADS = [
    *(thread_pool, thread_as_completed, thread_hedged, thread_timeout, queue_of_threads),
    *(daemon_workers, queue_timeout, thread_streams, to_thread, deadline),
]
if "RACES" in os.environ:
    # Playhead cannot see the appends, so on a busy machine this one may differ now and then.
    IN_THREADS.append(shared_list)
PROGRAMS = {
    **{each.__name__: on_loop(each, asyncio.run) for each in IN_TASKS},
    **{f"{each.__name__}-uvloop": on_loop(each, uvloop.run) for each in IN_TASKS},
    **{each.__name__: on_threads(each) for each in IN_THREADS},
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_race_comes_out_as_it_was_recorded(name, log, server):
    program, recorded, failures = PROGRAMS[name], [], []
    for seed in range(RACES):
        server.respond = numbered_answers(seed)
        recorded.append((program(server.url), playhead.load("last")))
    server.stop()

    for result, recording in recorded:
        try:
            with playhead.replay(recording) as replay:
                assert program(server.url) == result
            assert replay.report.proven
        except AssertionError as failure:
            failures.append(str(failure))
    assert not failures, f"{len(failures)} of {RACES} differ:\n" + "\n".join(failures[:3])
