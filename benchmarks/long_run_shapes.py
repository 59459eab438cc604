"""Ways for one run to have many small nodes. Each function makes about `size` of them."""

import asyncio
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import playhead

WORKERS = 8
LATENCY = 0.25
"""A call that stays open this long gets an opening entry in the log, as real ones do. With no
latency, only those of the large `gather` would, and the two sizes would not do the same work."""


@playhead.tool
def look_up(number: int) -> str:
    return f"order {number}"


@playhead.tool
async def fetch(number: int) -> str:
    await asyncio.sleep(LATENCY)
    return f"order {number}"


@playhead.tool
def words(count: int) -> Iterator[str]:
    yield from map(str, range(count))


@playhead.step
def handle(number: int) -> str:
    time.time()
    random.random()
    return look_up(number)


def distinct(size: int) -> None:
    for number in range(size):
        look_up(number)


def identical(size: int) -> None:
    for _ in range(size):
        look_up(0)


def steps(size: int) -> None:
    for number in range(size // 2):
        handle(number)


def stream(size: int) -> None:
    list(words(size))


def gather(size: int) -> None:
    async def main() -> None:
        await asyncio.gather(*map(fetch, range(size)))

    asyncio.run(main())


def timers(size: int) -> None:
    async def branch(number: int) -> None:
        await asyncio.sleep(0.001)
        async with asyncio.timeout(600):
            await fetch(number)

    async def main() -> None:
        await asyncio.gather(*map(branch, range(size)))

    asyncio.run(main())


def pool(size: int) -> None:
    with ThreadPoolExecutor(WORKERS) as threads:
        list(threads.map(look_up, range(size)))


SHAPES: dict[str, Callable[[int], None]] = {
    "distinct calls in a row": distinct,
    "identical calls in a row": identical,
    "steps that read the clock": steps,
    "items of one stream": stream,
    "one gather": gather,
    "one gather, with sleeps and timeouts": timers,
    "a thread pool": pool,
}
