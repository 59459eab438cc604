"""`playhead_semconv`, the Weaver registry and real spans all say the same."""

import asyncio
import json
import time
from typing import get_args

import httpx
import openai
import pytest
import yaml

import playhead
import playhead_semconv as semconv
from playhead.envelope import node
from playhead_exporter import log as signed_log
from playhead_exporter import otlp
from tests.support.programs import PYTHON, cli, write
from tests.support.server import chat, chat_event, event_stream
from tests.support.shared import REPOSITORY

GROUPS = {
    group["id"]: group
    for file in sorted((REPOSITORY / "semconv" / "model").glob("*/*.yaml"))
    for group in yaml.safe_load(file.read_text())["groups"]
}
DEFINED = [each for group in GROUPS.values() for each in group["attributes"] if "id" in each]
REGISTRY = {each["id"]: each for each in DEFINED}
CONSTANTS = {name: value for name, value in vars(semconv).items() if name.isupper()}


def members(name):
    return [member["value"] for member in REGISTRY[name]["type"]["members"]]


def fits(name, value):
    match REGISTRY[name]["type"]:
        case {"members": _}:
            return value in members(name)
        case "string[]":
            return isinstance(value, list | tuple) and all(type(each) is str for each in value)
        case "string" if REGISTRY[name]["brief"].startswith("JSON:"):
            return type(value) is str and is_json(value)
        case declared:
            return type(value) is {"string": str, "int": int, "boolean": bool}[declared]


def is_json(text):
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def levels(group_id):
    """The attributes of a kind of span, and how firmly each is required."""
    group = GROUPS[group_id]
    inherited = levels(group["extends"]) if "extends" in group else {}
    return inherited | {each["ref"]: each["requirement_level"] for each in group["attributes"]}


def test_the_registry_and_the_package_have_the_same_names():
    ours = [value for value in CONSTANTS.values() if value.startswith("playhead.")]
    assert sorted(each["id"] for each in DEFINED) == sorted(ours)
    assert len(set(CONSTANTS.values())) == len(CONSTANTS)


def test_each_constant_is_named_after_its_attribute():
    spelt = [v.removeprefix("playhead.").replace(".", "_").upper() for v in CONSTANTS.values()]
    assert spelt == list(CONSTANTS)


def test_the_spans_and_events_refer_to_every_attribute_and_to_no_other():
    referred = levels("span.playhead.run") | levels("event.playhead.note")
    assert referred.keys() == REGISTRY.keys()


def test_each_example_fits_its_type():
    examples = [(each["id"], value) for each in DEFINED for value in each.get("examples", ())]
    assert examples
    assert [example for example in examples if not fits(*example)] == []


@pytest.mark.parametrize(
    ("name", "choices"),
    [
        (semconv.NODE_KIND, node.KINDS),
        (semconv.NODE_STATE, get_args(node.State)),
        (semconv.NODE_SHAPE, get_args(node.Shape)),
        (semconv.NODE_SOURCE, get_args(node.Source)),
    ],
)
def test_an_enum_has_the_members_that_a_node_can_have(name, choices):
    assert sorted(members(name)) == sorted(choices)


@playhead.retrieval(source="manuals", version="2")
def search():
    return [time.time()]


@playhead.tool
def count():
    yield from range(3)


@playhead.tool
async def ticks():
    yield 1


@playhead.tool
async def wait(give_in):
    try:
        await asyncio.Event().wait()
    except asyncio.CancelledError:
        if give_in:
            raise


@playhead.tool
def later():
    return asyncio.sleep(0)


@playhead.step
async def race():
    tasks = [asyncio.create_task(wait(give_in)) for give_in in (True, False)]
    await asyncio.sleep(0.001)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    await later()
    return [tick async for tick in ticks()]


@playhead.agent
def tour(url):
    with openai.OpenAI(base_url=url, api_key="key") as client:
        ask = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "temperature": 0.5}
        client.chat.completions.create(**ask)
        list(client.chat.completions.create(**ask, stream=True))
    httpx.get(url)
    playhead.note("plan", playhead.state("memory", ["search"]))
    playhead.check("found", True)
    search()
    numbers = count()
    next(numbers)
    numbers.close()
    asyncio.run(race())
    raise KeyError("lost")


SERVICE = """
    import functools, flask, playhead, sqlalchemy

    app, engine = flask.Flask(__name__), sqlalchemy.create_engine("sqlite:///shop.db")

    @functools.cache
    def limit():
        with engine.connect() as connection:
            return connection.scalar(sqlalchemy.text("SELECT 40"))

    app.get("/")(playhead.agent(lambda: str(limit()), name="answer"))
    for _ in range(2):
        app.test_client().get("/").close()
"""


@pytest.fixture
def spans(server):
    """What a log holds after runs of every form, and what a saved replay and a derived run do."""
    playhead.init(skip=["*/token"], application=["shop"], build_id="7", redact="email")
    server.respond = lambda request: (
        event_stream([chat_event("Hi"), b"data: [DONE]\n\n"])
        if b'"stream"' in request.body
        else chat()
    )
    with pytest.raises(KeyError):
        tour(server.url)
    with playhead.run("block", tags={"task": 7, "for": "ann@example.com"}):
        search()
    with playhead.run("no call"):
        pass
    program = """
        import os, pathlib, playhead, subprocess, sys

        class Till:
            count = 0

            @playhead.tool
            def ring(self):
                self.count += 1

        @playhead.tool
        def clock():
            return 12

        @playhead.tool
        def spawn():
            child = "import playhead; playhead.tool(lambda: 1, name='inner')()"
            subprocess.run([sys.executable, "-c", child], check=True)

        clock()
        spawn()
        (till := Till()).ring(), till.ring()
        pathlib.Path("copy.txt").write_text(pathlib.Path("app.py").read_text())
        print(os.environ["WITNESS"])
    """
    cli("record", "--per-agent", "--", PYTHON, write("app.py", program))
    cli("record", "--", PYTHON, "app.py")
    cli("record", "--per-request", "--log", "service", "--", PYTHON, write("web.py", SERVICE))
    cli("replay", "last", "--live", "tool:clock", "--save", "replayed.json")
    cli("export", "last", "--redact", "card", "--format", "otlp-json", "-o", "derived.json")
    playhead.flush()
    logs = map(signed_log.Log.open, (".playhead", "service"))
    bodies = [body for log in logs for run in log.runs(50) for body in log.read(run.id).bodies]
    files = [span for name in ("replayed.json", "derived.json") for span in otlp.read_spans(name)]
    return [*map(otlp.decode_span, bodies), *files]


def test_real_spans_hold_what_the_registry_says(spans):
    for span in spans:
        held = {k: v for k, v in span.attributes.items() if k.startswith("playhead.")}
        ended_root = semconv.NODE_PARENT not in held and held[semconv.NODE_STATE] != "open"
        allowed = levels(
            "span.playhead.node" if semconv.NODE_PARENT in held else "span.playhead.run"
        )
        wanted = levels("span.playhead.run" if ended_root else "span.playhead.node")
        assert held.keys() <= allowed.keys()
        assert held.keys() >= {name for name, level in wanted.items() if level == "required"}
        assert {name: value for name, value in held.items() if not fits(name, value)} == {}
    events = [event for span in spans for event in span.events]
    for event in events:
        assert event.attributes.keys() <= levels(f"event.{event.name}").keys()
        assert all(fits(*attribute) for attribute in event.attributes.items())

    def seen(name):
        return {each.attributes[name] for each in (*spans, *events) if name in each.attributes}

    # The check above is only worth as much as these spans cover.
    assert seen(semconv.NODE_KIND) >= {"agent", "step", "llm", "tool", "retrieval", "http"}
    assert seen(semconv.NODE_STATE) >= {"returned", "raised", "cancelled", "closed"}
    assert seen(semconv.NODE_SHAPE) == set(members(semconv.NODE_SHAPE)) - {"value"}
    assert seen(semconv.RUN_ROOT) == set(members(semconv.RUN_ROOT)) - {"trace", "job"}
    assert seen(semconv.RUN_STATUS) >= {"ok", "error"}
    assert seen(semconv.NODE_SOURCE) == {"live"}
    unseen = {name for name in REGISTRY if not seen(name)}
    of_frameworks = {
        semconv.NODE_CONTROL_FLOW,
        semconv.RUN_INTEGRATIONS,
        semconv.RUN_MISFITS,
        semconv.RUN_RESUMES,
        semconv.RUN_SENDER,
        semconv.RUN_AUTOMATIC_TAGS,
    }
    rare = {semconv.RUN_GAP, semconv.RUN_STRAYS, semconv.NODE_LATE, semconv.ENTROPY}
    received = {semconv.CONTENT_WITHHELD, semconv.REDACTED}
    assert unseen <= rare | of_frameworks | received | {semconv.FOREIGN_CUT, semconv.FOREIGN_KEPT}
