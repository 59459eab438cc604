"""A recording as a model endpoint, with real clients on both sides."""

import asyncio
import contextlib
import functools
import json
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import botocore.exceptions
import botocore.session
import httpx
import httpx2
import openai
import pytest
from google import genai

import playhead
from playhead import dialects
from playhead.boundary.scope import ProcessState
from playhead.replayer.options import Options
from playhead.serve.endpoint import Endpoint
from playhead.serve.server import listening
from playhead_exporter.http_server import Address, Server
from tests.support.server import HangUp, Reply, chat, chat_event, event_stream
from tests.support.shared import shared_file

# Without it, each client spends most of its time loading certificates.
PLAIN = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def gpt(url, **options):
    http = httpx2.Client(verify=PLAIN)
    return openai.OpenAI(api_key="k", base_url=url, http_client=http, **options)


def ask(url, said, retries=2, **more):
    with gpt(url, max_retries=retries) as client:
        messages = [{"role": "user", "content": said}]
        got = client.chat.completions.create(model="m", messages=messages, **more)
        if more.get("stream"):
            return [chunk.choices[0].delta.content for chunk in got]
        return got.choices[0].message.content


def echo(request):
    return chat("Re: " + request.json["messages"][0]["content"])


@pytest.fixture
def record(log, server):
    """Records `program(url)`, and then stops recording and the provider."""
    server.respond = echo

    def record(program):
        with playhead.run("agent"):
            result = program(server.url)
        server.stop()
        playhead.flush()
        ProcessState.scope = None
        return result

    return record


@contextlib.contextmanager
def serving(ref="last", **options):
    with listening(playhead.load(ref), Options(**options, as_flags=True), Address()) as served:
        yield served


def selectors(report):
    return [selector for selector, _ in report.served]


def test_model_calls_are_served_from_anywhere_in_the_tree_in_any_order(record):
    @playhead.tool
    def search(url):
        return ask(url, "in a tool")

    @playhead.llm
    def wrapped(url):
        return ask(url, "in a function")

    record(lambda url: [ask(f"{url}/v1", "first"), search(url), wrapped(url)])

    with serving() as served:
        asked = ["in a function", "in a tool", "first"]
        assert [ask(served.url, each) for each in asked] == [f"Re: {each}" for each in asked]

    report = served.endpoint.report()
    assert selectors(report) == ["http#1", "llm#2", "llm#1"]
    assert (report.divergences, report.unused) == ((), ())


def test_a_bare_model_call_is_served(log, server):
    ask(server.url, "Hi")
    playhead.flush()
    ProcessState.scope = None

    with serving() as served:
        assert ask(served.url, "Hi") == "Hello."

    assert len(server.requests) == 1


def test_another_base_path_and_another_languages_numbers_match(record):
    record(lambda url: ask(f"{url}/gateway/openai/v1", "Hi", temperature=1.0, stream=False))

    with serving() as served:
        assert ask(f"{served.url}/v1/v1", "Hi", temperature=1) == "Re: Hi"


def test_another_azure_deployment_does_not_match(record):
    record(lambda url: ask(f"{url}/openai/deployments/big", "Hi"))

    with serving() as served:
        with pytest.raises(openai.BadRequestError, match="path differs"):
            ask(f"{served.url}/openai/deployments/small", "Hi")
        assert ask(f"{served.url}/v1/openai/deployments/big", "Hi") == "Re: Hi"


def test_a_changed_request_is_refused_once_in_replays_words(record):
    record(lambda url: ask(url, "refund 4000 EUR"))

    with serving() as served, pytest.raises(openai.BadRequestError) as raised:
        ask(served.url, "refund 40 EUR")

    [divergence] = served.endpoint.report().divergences
    assert (raised.value.code, raised.value.body["message"]) == (
        "playhead_divergence",
        str(divergence),
    )
    assert raised.value.response.headers["x-should-retry"] == "false"
    assert str(divergence).splitlines()[:2] == [
        "Divergence at llm#1 (chat m)",
        "  messages[0].content differs from the recording:",
    ]
    assert "--ignore 'messages[0].content'" in str(divergence)
    assert "--live" not in str(divergence)


def test_a_node_is_served_once_and_an_unused_one_is_a_divergence(record):
    record(lambda url: ask(url, "Hi"))

    with serving() as served:
        assert "left unused" in str(served.endpoint.report().divergences[0])
        ask(served.url, "Hi")
        with pytest.raises(openai.BadRequestError, match="one too many"):
            ask(served.url, "Hi")


def test_ignored_paths_and_nodes_do_not_count(record):
    search = playhead.tool(name="search")(lambda url: ask(url, "in a tool"))
    record(lambda url: [ask(url, "Hi", user="monday"), search(url)])

    with serving(ignore=("user", "tool:search", "usr")) as served:
        assert ask(served.url, "Hi", user="friday") == "Re: Hi"

    report = served.endpoint.report()
    assert (report.divergences, report.unused) == ((), ())
    assert report.notes == ("The ignored path usr is in no recorded node.",)


def test_by_order_a_stale_answer_comes_in_the_form_that_is_asked_for(record):
    record(lambda url: [ask(url, "one"), ask(url, "two"), ask(url, "three")])

    with serving(match="order") as served:
        assert ask(served.url, "uno") == "Re: one"
        assert ask(served.url, "two", stream=True) == ["", "Re:", " two", None]

    report = served.endpoint.report()
    assert report.served == (("llm#1", "stale"), ("llm#2", "stale"))
    assert (len(report.changes), report.unused, report.divergences) == (2, ("llm#3",), ())


def test_concurrent_callers_each_get_one_of_the_recorded_answers(record, server):
    answers = iter(range(16))
    server.respond = lambda request: chat(str(next(answers)))
    record(lambda url: [ask(url, f"q{number % 2}") for number in range(16)])

    with serving() as served, ThreadPoolExecutor(8) as pool:
        got = list(pool.map(lambda number: int(ask(served.url, f"q{number % 2}")), range(16)))

    assert (sorted(got[::2]), sorted(got[1::2])) == ([*range(0, 16, 2)], [*range(1, 16, 2)])


def test_errors_and_hang_ups_come_again_and_are_retried_again(record, server, monkeypatch):
    monkeypatch.setattr(openai.OpenAI, "_calculate_retry_timeout", lambda *_, **__: 0)
    headers = {"x-request-id": "r1", "set-cookie": "session=0123456789abcdef"}
    steps = iter(
        [Reply({"error": {"message": "Slow down."}}, 429, headers), None, chat("At last.")]
    )

    def respond(request):
        if (step := next(steps)) is None:
            raise HangUp
        return step

    server.respond = respond
    record(lambda url: ask(url, "Hi"))

    with serving() as served:
        with pytest.raises(openai.RateLimitError) as raised:
            ask(served.url, "Hi", retries=0)
        with pytest.raises(openai.APIConnectionError):
            ask(served.url, "Hi", retries=0)
        assert ask(served.url, "Hi") == "At last."
    with serving() as again:
        assert ask(again.url, "Hi") == "At last."

    assert raised.value.request_id == "r1"
    assert "set-cookie" not in raised.value.response.headers
    assert selectors(again.endpoint.report()) == ["llm#1", "llm#2", "llm#3"]


def read_stream(url, most=None):
    got = []
    with (
        gpt(url) as client,
        client.chat.completions.create(model="m", messages=[], stream=True) as chunks,
    ):
        try:
            for chunk in chunks:
                got.append(chunk.choices[0].delta.content)
                if len(got) == most:
                    break
        except (httpx2.TransportError, openai.APIConnectionError):
            got.append("dropped")
    return got


def test_a_stream_breaks_where_it_broke(record, server):
    def chunks():
        yield chat_event("Hel")
        raise HangUp

    server.respond = lambda request: event_stream(chunks())
    assert record(read_stream) == ["Hel", "dropped"]

    with serving() as served:
        assert read_stream(served.url) == ["Hel", "dropped"]


def test_a_stream_that_was_left_early_never_seems_to_end(record, server, monkeypatch):
    left = threading.Event()

    def chunks():
        yield chat_event("Hel")
        left.wait(60)

    server.respond = lambda request: event_stream(chunks())
    record(lambda url: read_stream(url, most=1))
    left.set()

    with serving() as same:
        assert read_stream(same.url, most=1) == ["Hel"]
    monkeypatch.setattr("playhead.serve.endpoint._GRACE", 0)
    with serving() as further:
        assert read_stream(further.url) == ["Hel", "dropped"]

    assert same.endpoint.report().divergences == ()
    [divergence] = further.endpoint.report().divergences
    assert "reads further into this stream" in str(divergence)


def test_a_recorded_timeout_times_out_again(record, server):
    over = threading.Event()
    server.respond = lambda request: over.wait(60) and chat()

    def program(url):
        with pytest.raises(openai.APITimeoutError):
            ask(url, "Hi", retries=0, timeout=httpx2.Timeout(60, read=0.05))

    record(program)
    over.set()

    with serving() as served:
        program(served.url)

    assert served.endpoint.report().divergences == ()


def test_a_cancelled_call_is_held_and_diverges_if_nothing_cancels_it(record, server, monkeypatch):

    arrived, over = threading.Event(), threading.Event()
    server.respond = lambda request: arrived.set() or (over.wait(60) and chat())
    body = {"model": "m", "messages": []}

    async def cancel(url):
        async with httpx.AsyncClient(verify=PLAIN) as client:
            call = asyncio.create_task(client.post(f"{url}/chat/completions", json=body))
            await asyncio.to_thread(arrived.wait, 60)
            call.cancel()
            await asyncio.wait([call])

    record(lambda url: asyncio.run(cancel(url)))
    over.set()

    patience = httpx.Timeout(60, read=0.05)
    with serving() as gave_up, pytest.raises(httpx.ReadTimeout):
        httpx.post(f"{gave_up.url}/chat/completions", json=body, timeout=patience, verify=PLAIN)
    monkeypatch.setattr("playhead.serve.endpoint._GRACE", 0)
    with serving() as waited:
        refused = httpx.post(f"{waited.url}/chat/completions", json=body, timeout=60, verify=PLAIN)

    assert gave_up.endpoint.report().divergences == ()
    assert "Now nothing cancels it" in refused.json()["error"]["message"]


def test_a_recorded_redirect_leads_back_to_the_endpoint(record, server):
    moved = Reply(b"", 307, {"Location": f"{server.url}/eu/chat/completions"})
    server.respond = lambda request: chat() if request.path.startswith("/eu") else moved
    body = {"model": "m", "messages": []}

    def program(url):
        return httpx.post(f"{url}/chat/completions", json=body, follow_redirects=True, verify=PLAIN)

    record(program)

    with serving() as served:
        assert program(served.url).url == f"{served.url}/eu/chat/completions"


def test_personal_data_and_secrets_match_after_redaction(server):
    playhead.init(redact=["email"])
    server.respond = echo
    said = "I am ann@example.org, and my key is sk-proj-" + "a1B2c3D4" * 6
    with playhead.run("agent"):
        ask(server.url, said)
        ask(server.url, "Write to ann@example.org")
    playhead.flush()
    ProcessState.scope = None
    assert "ann@" not in json.dumps([node.input_data for node in playhead.load("last").nodes])

    with serving() as served:
        assert ask(served.url, said).startswith("Re: I am ann@example.org, and my key is [REDACTED")
        with pytest.raises(openai.BadRequestError, match="pseudonyms") as raised:
            ask(served.url, "Write to bob@example.org")
        assert ask(served.url, "Write to ann@example.org") == "Re: Write to ann@example.org"

    assert "bob@" not in str(raised.value)


def claude(url, said):
    with anthropic.Anthropic(
        api_key="k", base_url=url, http_client=httpx2.Client(verify=PLAIN)
    ) as client:
        messages = [{"role": "user", "content": said}]
        with client.messages.stream(model="m", max_tokens=9, messages=messages) as stream:
            return stream.get_final_text()


def gemini(url, said):
    options = {
        "base_url": url,
        "client_args": {"verify": PLAIN},
        "async_client_args": {"verify": PLAIN, "ssl": PLAIN},
    }
    with genai.Client(api_key="k", vertexai=False, http_options=options) as client:
        return "".join(
            c.text for c in client.models.generate_content_stream(model="m", contents=said)
        )


AWS = botocore.session.Session()


def bedrock(url, said):
    keys = {"aws_access_key_id": "k", "aws_secret_access_key": "k"}
    client = AWS.create_client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)
    with contextlib.closing(client):
        messages = [{"role": "user", "content": [{"text": said}]}]
        events = client.converse_stream(modelId="arn:aws:bedrock:x/a.b:0", messages=messages)[
            "stream"
        ]
        return "".join(
            e["contentBlockDelta"]["delta"]["text"] for e in events if "contentBlockDelta" in e
        )


@pytest.mark.parametrize(
    ("dialect", "program", "error"),
    [
        ("anthropic.messages", claude, anthropic.BadRequestError),
        ("gemini.generate", gemini, genai.errors.ClientError),
        ("bedrock.converse", bedrock, botocore.exceptions.ClientError),
    ],
)
def test_each_providers_client_gets_its_stream_and_its_own_error(
    record, server, dialect, program, error
):
    reply = dialects.Reply({}, [{"parts": [{"type": "text", "content": "Good day."}]}])
    written = dialects.write_reply(dialects.by_name(dialect), reply, {}, streamed=True)
    server.respond = lambda _: Reply(
        iter(written.chunks), headers={"Content-Type": written.content_type}
    )
    record(lambda url: program(url, "Hi"))

    with serving() as served:
        with pytest.raises(error, match="differs from the recording") as raised:
            program(served.url, "Bye")
        assert program(served.url, "Hi") == "Good day."

    assert len(served.endpoint.report().divergences) == 1
    if dialect == "anthropic.messages":
        assert raised.value.body["type"] == "error"


@pytest.mark.usefixtures("full_stack")
def test_other_requests_to_the_provider_are_served_or_refused(record, server):
    server.respond = lambda request: chat() if request.method == "POST" else {"data": ["m"]}
    record(lambda url: [ask(url, "Hi"), httpx.get(f"{url}/api/v1/models", verify=PLAIN)])

    with serving() as served, httpx.Client(base_url=served.url, verify=PLAIN) as client:
        assert client.get("/").status_code == 200
        assert client.get("/v1/models").json() == {"data": ["m"]}
        assert client.get("/v1/models", headers={"Origin": "null"}).status_code == 403
        assert served.endpoint.report().divergences[0].selector == "llm#1"
        refused = [
            client.get("/v1/files"),
            client.post("/v1/chat/completions", content=b"{\xff"),
            client.post("/v1/chat/completions", content=b"[" * 5000 + b"]" * 5000),
            client.post(
                "/v1/chat/completions", content=b"{}", headers={"Content-Encoding": "gzip"}
            ),
            client.post("/[::/x", content=b""),
        ]

    assert {(r.status_code, r.json()["error"]["code"]) for r in refused} == {
        (400, "playhead_divergence")
    }
    assert len(served.endpoint.report().divergences) == len(refused)


def test_with_a_secret_nothing_is_said_to_a_caller_without_it(record):
    record(lambda url: ask(url, "private"))
    endpoint = Endpoint(playhead.load("last"), Options(), secret="s3cret")

    with Server(Address(), endpoint.handle, refuse=endpoint.refuse) as server:
        with pytest.raises(openai.PermissionDeniedError) as raised:
            ask(f"{server.url}/v1", "Hi")
        assert ask(f"{server.url}/s3cret/v1", "private") == "Re: private"

    assert "private" not in str(raised.value)
    assert endpoint.report().divergences == ()


def test_a_run_without_model_calls_is_not_served(record):
    record(lambda url: None)

    with pytest.raises(playhead.PlayheadError, match="nothing to serve"), serving():
        pass


def weather_agent(url, city="Paris"):
    """Makes the calls of the agent whose spans are in the data folder."""
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tool = {"name": "get_weather", "description": "Weather for a city.", "parameters": schema}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": f"Weather in {city}?"},
    ]
    with gpt(url) as client:
        create = functools.partial(client.chat.completions.create, model="gpt-4o-mini")
        settings = {
            "tools": [{"type": "function", "function": tool}],
            "temperature": 0.2,
            "seed": 7,
        }
        asked = create(messages=messages, **settings).choices[0].message
        [call] = asked.tool_calls
        found = json.dumps({**json.loads(call.function.arguments), "temp_c": 21})
        messages.append(asked.model_dump(exclude_none=True))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": found})
        said = create(messages=messages, **settings).choices[0].message.content
        again = [{"role": "user", "content": "Say it again."}]
        chunks = create(messages=again, stream=True, stream_options={"include_usage": True})
        return said, "".join(c.choices[0].delta.content or "" for c in chunks if c.choices)


@pytest.mark.parametrize("name", ["openinference", "openllmetry", "otel-genai"])
def test_other_instrumentations_spans_are_served(name):
    with serving(shared_file(f"span-files/weather/{name}.jsonl")) as served:
        with pytest.raises(openai.BadRequestError, match="Rome"):
            weather_agent(served.url, "Rome")
        with (
            gpt(served.url) as client,
            pytest.raises(openai.BadRequestError, match="no model call"),
        ):
            client.models.list()
        said, again = weather_agent(f"{served.url}/v1")

    report = served.endpoint.report()
    assert ("21" in said, "21" in again) == (True, True)
    assert (len(report.served), len(report.divergences), report.unused) == (3, 2, ())


def test_spans_without_content_are_not_served():
    spans = shared_file("span-files/weather/otel-genai-default-no-content.jsonl")

    with pytest.raises(playhead.PlayheadError, match="CAPTURE_MESSAGE_CONTENT"), serving(spans):
        pass
