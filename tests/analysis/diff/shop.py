"""A small agent whose every run is noisy, and in which a cause can be planted.

The noise: fresh response and tool-call ids, timestamps, usage and chunk boundaries; idle reads of
the clock, `uuid` and `random`; a request id in a result; and parallel calls in a shuffled order.
"""

import asyncio
import itertools
import json
import random
import secrets
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime

import openai

import playhead
import playhead_semconv as semconv
from tests.support.server import Reply, chat, chat_event, event_stream

SHOPS = ("north", "south", "east")
ORDERS = list(itertools.permutations(SHOPS))


@dataclass(frozen=True)
class World:
    question: str = "Where is order 7?"
    memory: str = "likes tea"
    prices: dict = field(default_factory=lambda: {"north": 410, "south": 525, "east": 630})
    status: object = "shipped"
    passage: str = "Refunds take five days."
    weather: str = "rain"
    arrival: tuple = SHOPS
    gathering: str = "sorted"
    system: str = "Be brief."
    remark: Callable = lambda: ""
    branch: Callable = lambda: False
    ending: Callable = lambda text: text
    settings: dict = field(default_factory=dict)
    stream: bool = False
    order: int = 7
    answer: str = "It is on its way."
    served: dict = field(default_factory=dict)
    errors: tuple = ()
    """The statuses of the last model call's first attempts."""
    build: str | None = None


class Shop:
    def __init__(self, server):
        self.url = server.url
        self.client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=1)
        server.respond = self.respond

    def record(self, world):
        self.world, self.errors = world, list(world.errors)
        try:
            asyncio.run(self.support(world.question))
        except (openai.APIError, LookupError):
            pass
        run = playhead.load("last")
        root = replace(
            run.root, attributes={**run.root.attributes, semconv.RUN_BUILD_ID: world.build}
        )
        return replace(run, nodes=(root, *run.nodes[1:]))

    def respond(self, request):
        world = self.world
        if request.method == "GET":
            return {"sky": world.weather, "request_id": secrets.token_hex(8)}
        fresh = {
            "id": f"chatcmpl-{secrets.token_hex(8)}",
            "created": 1_700_000_000 + secrets.randbelow(10**6),
            "usage": {"prompt_tokens": 1000 + secrets.randbelow(10**6), "completion_tokens": 3},
        }
        if len(request.json["messages"]) == 2:
            function = {"name": "lookup", "arguments": json.dumps({"order": world.order})}
            call = {"id": f"call_{secrets.token_hex(8)}", "type": "function", "function": function}
            return chat(None, tool_calls=[call]) | fresh
        if self.errors:
            body = {"error": {"message": f"Try again. {secrets.token_hex(8)}", "type": "busy"}}
            return Reply(body, self.errors.pop(0), {"retry-after-ms": "1"})
        if not world.stream:
            return chat(world.answer) | fresh | world.served
        cut = 1 + secrets.randbelow(len(world.answer) - 1)
        pieces = chat_event(world.answer[:cut]), chat_event(world.answer[cut:], "stop")
        return event_stream([*pieces, b"data: [DONE]\n\n"])

    @playhead.tool(name="quote")
    async def quote(self, shop):
        for _ in range(4 * self.world.arrival.index(shop) + 1):
            await asyncio.sleep(0)
        return f"{shop}: {self.world.prices[shop]}"

    @playhead.tool(name="lookup")
    def lookup(self, order):
        if isinstance(self.world.status, Exception):
            raise self.world.status
        return {"order": order, "status": self.world.status}

    @playhead.tool(name="audit")
    def audit(self):
        return "noted"

    @playhead.retrieval(name="policy")
    def policy(self, query):
        return [self.world.passage]

    async def quotes(self):
        tasks = [asyncio.create_task(self.quote(shop)) for shop in SHOPS]
        how = self.world.gathering
        if how == "sorted":
            return await asyncio.gather(*tasks)
        if how == "first" or how == "branch":
            done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if how == "branch" and tasks[0] not in done:
                self.audit()
            for task in pending:
                task.cancel()
            await asyncio.gather(*pending, return_exceptions=True)
            return [done.pop().result()] if how == "first" else []
        arrived = [await each for each in asyncio.as_completed(tasks)]
        return arrived[-1:] if how == "last" else arrived

    def ask(self, messages, **more):
        create = self.client.chat.completions.create
        return create(model="gpt-4o", messages=messages, **self.world.settings, **more)

    @playhead.agent(name="support")
    async def support(self, question):
        world = self.world
        idle = time.time(), time.monotonic(), datetime.now(), uuid.uuid4(), random.random()  # noqa: F841
        memory = playhead.state("memory", world.memory)
        quotes = await self.quotes()
        sky = self.client.get(f"{self.url}/weather", cast_to=object)["sky"]
        facts = f"{question} {memory} {', '.join(quotes)} {self.policy('refund')} {sky}"
        messages = [{"role": "system", "content": world.system}, {"role": "user", "content": facts}]
        message = self.ask(messages).choices[0].message
        [call] = message.tool_calls
        result = self.lookup(**json.loads(call.function.arguments))
        if world.branch():
            self.audit()
        content = f"{json.dumps(result)} {world.remark()}"
        messages += [message, {"role": "tool", "tool_call_id": call.id, "content": content}]
        if world.stream:
            chunks = self.ask(messages, stream=True)
            return world.ending("".join(each.choices[0].delta.content for each in chunks))
        return world.ending(self.ask(messages).choices[0].message.content)
