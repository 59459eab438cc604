"""Many runs at once, which take each step together when a line arrives on standard input.

    python crowd.py RUNS STEPS

So each run's spans leave in different batches, and every run is under way whenever a test kills
something between the first step and the last.
"""

import asyncio
import sys

import playhead


@playhead.tool
async def look_up(customer, step):
    return f"Order {step} of customer {customer} is on its way. " * 20


async def main(runs, steps):
    gates = [asyncio.Event() for _ in range(steps)]

    @playhead.agent
    async def support(customer):
        answers = []
        for step, gate in enumerate(gates):
            await gate.wait()
            answers.append(await look_up(customer, step))
        return len("".join(answers))

    tasks = [asyncio.create_task(support(customer)) for customer in range(runs)]
    for gate in gates:
        await asyncio.to_thread(sys.stdin.readline)
        gate.set()
    await asyncio.gather(*tasks)
    # A program gives a slow backend only seconds at exit, so it stays until the test has all.
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    playhead.init()
    asyncio.run(main(int(sys.argv[1]), int(sys.argv[2])))
