"""A client leaves half-way through an answer that a framework streams from a model."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import playhead
from tests.support.programs import cli, python, write
from tests.support.services import serving

APP = """
    import os
    import openai
    from fastapi import FastAPI
    from fastapi.responses import StreamingResponse
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from sse_starlette import EventSourceResponse

    URL = os.environ["BACKEND"] + "/v1"
    client = openai.AsyncOpenAI(base_url=URL, api_key="none")
    blocking = openai.OpenAI(base_url=URL, api_key="none")
    model = ChatOpenAI(model="gpt-4o", base_url=URL, api_key="none")

    async def answer(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()
    app, behind_middleware = FastAPI(), FastAPI()

    @behind_middleware.middleware("http")
    async def mark(request, call_next):
        return await call_next(request)

    def request(text):
        return {"model": "gpt-4o", "messages": [{"role": "user", "content": text}], "stream": True}

    async def from_graph(text):
        async for chunk, _ in graph.astream({"messages": [text]}, stream_mode="messages"):
            yield f"data: {chunk.content}\\n\\n"

    async def from_events(text):
        async for event in graph.astream_events({"messages": [text]}):
            if event["event"] == "on_chat_model_stream":
                yield f"data: {event['data']['chunk'].content}\\n\\n"

    async def from_client(text):
        async for chunk in await client.chat.completions.create(**request(text)):
            yield f"data: {chunk.choices[0].delta.content}\\n\\n"

    def from_thread(text):
        for chunk in blocking.chat.completions.create(**request(text)):
            yield f"data: {chunk.choices[0].delta.content}\\n\\n"

    @app.get("/{source}/{response}")
    @behind_middleware.get("/{source}/{response}")
    async def stream(source: str, response: str, text: str):
        kind = EventSourceResponse if response == "sse" else StreamingResponse
        return kind(globals()[f"from_{source}"](text))

    app.mount("/behind/middleware", behind_middleware)
"""
PATHS = [
    *(f"/{source}/plain" for source in ("graph", "events", "client", "thread")),
    *("/graph/sse", "/client/sse", "/behind/middleware/graph/plain"),
]
TIMES = int(os.environ.get("RACES", 1))


def test_the_run_is_no_error_and_replays(model):
    write("app.py", APP)

    def leave(path, lines):
        with service.client.stream("GET", path, params={"text": "word " * 500}) as response:
            assert len(list(islice(response.iter_lines(), lines))) == lines

    visits = [(path, 1 + 2 * (turn % 5)) for turn in range(1, 1 + TIMES) for path in PATHS]
    with serving("-m", "uvicorn", "app:app", "--port", "{port}") as service:
        with ThreadPoolExecutor(4) as clients:
            list(clients.map(leave, *zip(*visits, strict=True)))
        runs = list(map(playhead.load, service.wait_for_runs(len(visits))))
    model.stop()

    assert [(run.status, run.root.partial) for run in runs] == [("ok", True)] * len(visits)
    os.mkdir("bundles")
    for run in runs:
        cli("export", run.id, "-o", f"bundles/{run.id}.playhead")
    # The gate replays each three times, with its libraries imported once. Its score is no matter.
    report = json.loads(
        python("-m", "playhead", "gate", "bundles", "--limit", "1", "--json", timeout=3000).stdout
    )
    assert [(x["status"], x["reason"]) for x in report["recordings"]] == [("holds", "")] * len(runs)
