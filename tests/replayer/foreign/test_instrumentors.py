"""Record with the real OpenInference instrumentors, stop the server, and replay."""

import asyncio
import base64
import json
import struct

import openai
import pytest
from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from openinference.instrumentation import TraceConfig
from openinference.instrumentation.openai import OpenAIInstrumentor

import playhead
from playhead_exporter.errors import PlayheadError
from tests.support.libraries import needs
from tests.support.replays import divergence
from tests.support.server import HangUp, Reply, chat, chat_event, event_stream
from tests.support.traces import traced

HELLO = [{"role": "user", "content": "Hello"}]


def call(call_id, name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def again(server, program, *instrumentors):
    """Require the same result with the server gone. Gives that and the replay."""
    first, path = traced(program, *(instrumentors or [OpenAIInstrumentor()]))
    server.stop()
    with playhead.replay(path) as replay:
        assert program() == first
    return first, replay


@pytest.fixture
def client(server):
    return openai.OpenAI(base_url=server.url, api_key="none", max_retries=1)


def test_a_kept_response_comes_back_whole(server, client):
    server.respond = lambda request: chat("Hi.") | {"service_tier": "flex", "extra": [1]}
    again(server, lambda: client.chat.completions.create(model="m", messages=HELLO).to_dict())


def test_a_streamed_tool_call_is_rebuilt(server, client):
    event = json.loads(chat_event("", "tool_calls").removeprefix(b"data: "))
    event["choices"][0]["delta"]["tool_calls"] = [{"index": 0, **call("c1", "add", a=1, b="é")}]
    server.respond = lambda request: event_stream([f"data: {json.dumps(event)}\n\n".encode()])

    def program():
        with client.chat.completions.stream(model="m", messages=HELLO) as stream:
            [choice] = stream.get_final_completion().choices
        [made] = choice.message.tool_calls
        return choice.finish_reason, made.id, json.loads(made.function.arguments)

    assert again(server, program)[0] == ("tool_calls", "c1", {"a": 1, "b": "é"})


def test_responses_and_embeddings(server, client):
    text = {"type": "output_text", "text": "Hi.", "annotations": []}
    message = {"type": "message", "id": "m1", "role": "assistant", "content": [text]}
    response = {"id": "r1", "object": "response", "status": "completed", "output": [message]}
    vector = {"index": 0, "embedding": base64.b64encode(struct.pack("<2f", 0.5, -1)).decode()}
    done = json.dumps({"type": "response.completed", "response": response})

    def respond(request):
        if request.path.endswith("embeddings"):
            return {"object": "list", "model": "e", "data": [vector]}
        return (
            event_stream([f"data: {done}\n\n".encode()]) if "stream" in request.json else response
        )

    def program(word="Hello"):
        *_, last = client.responses.create(model="m", input="Again", stream=True)
        return (
            last.response.output_text,
            client.responses.create(model="m", instructions="Be kind.", input="Hello").output_text,
            client.embeddings.create(model="e", input=[word]).data[0].embedding,
            client.embeddings.create(model="e", input=[[1, 2]]).data[0].embedding,
        )

    server.respond = respond
    result, replay = again(server, program)
    assert result == ("Hi.", "Hi.", [0.5, -1], [0.5, -1])
    assert "{+Bye+}" in divergence(lambda: program("Bye"), replay.recording)


@pytest.mark.parametrize("status", [400, 429, None])
def test_a_recorded_error_is_the_clients_own_again(server, client, status):
    def respond(request):
        if status is None:
            raise HangUp
        return Reply({"error": {"message": "No.", "code": "no"}}, status, {"retry-after-ms": 1})

    def program():
        with pytest.raises(openai.APIError) as raised:
            client.chat.completions.create(model="m", messages=HELLO)
        return type(raised.value), str(raised.value)

    server.respond = respond
    again(server, program)


def test_concurrent_calls_get_their_own_answers(server):
    server.respond = lambda request: chat(request.json["messages"][0]["content"].upper())

    async def program(words):
        async with openai.AsyncOpenAI(base_url=server.url, api_key="none") as client:
            asked = ([{"role": "user", "content": word}] for word in words)
            calls = (client.chat.completions.create(model="m", messages=each) for each in asked)
            return [reply.choices[0].message.content for reply in await asyncio.gather(*calls)]

    _, path = traced(lambda: asyncio.run(program("abc")), OpenAIInstrumentor())
    with playhead.replay(path):
        assert asyncio.run(program("cab")) == ["C", "A", "B"]
    assert len(server.requests) == 3


def test_a_live_model_call_reaches_the_server(server, client):
    def program():
        return [client.chat.completions.create(model="m", messages=HELLO) for _ in range(2)]

    _, path = traced(program, OpenAIInstrumentor())
    server.respond = lambda request: chat("New.")
    with playhead.replay(path, live="llm#2"):
        assert [each.choices[0].message.content for each in program()] == ["Hello.", "New."]


def test_hidden_content_names_the_setting(server, client):
    _, path = traced(
        lambda: client.chat.completions.create(model="m", messages=HELLO),
        OpenAIInstrumentor(),
        config=TraceConfig(hide_inputs=True, hide_outputs=True),
    )
    with pytest.raises(PlayheadError, match="OPENINFERENCE_HIDE_INPUTS=false"):
        playhead.replay(path)


@pytest.mark.parametrize("with_client", [False, True])
@needs("openinference-instrumentation-langchain")
def test_a_langchain_agent_replays_without_running_its_tools(server, with_client):
    from openinference.instrumentation.langchain import LangChainInstrumentor

    ran = []

    @tool
    def stock(item: str, store: int = 1) -> dict:
        """How many are left."""
        ran.append(item)
        return {"left": len(item)}

    class Manuals(BaseRetriever):
        def _get_relevant_documents(self, query):
            ran.append(query)
            return [Document("Oil it.", metadata={"page": 3}, id="d1")]

    calls = [call("c1", "stock", item="bolt"), call("c2", "stock", item="screw", store=2)]
    server.respond = lambda request: (
        chat("Enough.") if len(request.json["messages"]) > 2 else chat(None, tool_calls=calls)
    )

    def program(query="care"):
        model = ChatOpenAI(model="gpt-4o", base_url=server.url, api_key="none", temperature=0)
        agent = create_agent(model, [stock], system_prompt="Count.", checkpointer=InMemorySaver())
        state = agent.invoke({"messages": HELLO}, {"configurable": {"thread_id": "1"}})
        return [message.content for message in state["messages"]], Manuals().invoke(query)

    both = [LangChainInstrumentor(), *([OpenAIInstrumentor()] if with_client else [])]
    (said, _), replay = again(server, program, *both)
    assert said[2:] == ['{"left": 4}', '{"left": 5}', "Enough."]
    assert len(replay.recording.select("llm")) == (4 if with_client else 2)
    assert "{+repair+}" in divergence(lambda: program("repair"), replay.recording)
    assert sorted(ran) == ["bolt", "care", "screw"]


def test_a_streamed_tool_call_keeps_the_text_of_its_arguments(server, client):
    event = json.loads(chat_event("", "tool_calls").removeprefix(b"data: "))
    event["choices"][0]["delta"]["tool_calls"] = [{"index": 0, **call("c1", "add", a=1.0, b="é")}]
    server.respond = lambda request: event_stream([f"data: {json.dumps(event)}\n\n".encode()])

    def program():
        with client.chat.completions.stream(model="m", messages=HELLO) as stream:
            return stream.get_final_completion().choices[0].message.tool_calls[0].function.arguments

    assert again(server, program)[0] == '{"a": 1.0, "b": "\\u00e9"}'


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"detail": "high"}, "image_detail"),
        ({"strict": True}, "tools.add.strict"),
        ({"more": True}, "tools.add.parameters.additionalProperties"),
    ],
)
def test_the_particulars_of_a_kept_request_are_compared(server, client, change, path):
    server.respond = lambda request: chat("Hi.")

    def program(detail="low", strict=False, more=False):
        image = {"type": "image_url", "image_url": {"url": "https://a.test/b", "detail": detail}}
        schema = {"type": "object", "additionalProperties": more}
        function = {"name": "add", "strict": strict, "parameters": schema}
        return client.chat.completions.create(
            model="m",
            messages=[{"role": "user", "content": [image]}],
            tools=[{"type": "function", "function": function}],
        ).id

    first, spans = traced(program, OpenAIInstrumentor())
    with playhead.replay(spans):
        assert program() == first
    with pytest.raises(playhead.Divergence, match=path), playhead.replay(spans):
        program(**change)
