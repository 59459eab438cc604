"""Bundles that a stranger made and signed: they run no code, and cannot take the machine."""

import contextlib
import enum
import json
import os
import random
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import attrs
import httpx
import pydantic
import pytest

import playhead
import playhead_semconv as semconv
from playhead.envelope.values.kinds import BY_TAG
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import Log, verify
from playhead_exporter.otlp import SpanData, decode_span, encode_data
from tests.exporter.log.forging import STRANGERS_KEY, Parts
from tests.support import witness
from tests.support.commands import command
from tests.support.damage import places
from tests.support.programs import PYTHON, cli, python, write

RUN = "ab" * 16
ROOT = str(Path(__file__).parents[2])


def span(number, kind, name, extra):
    attributes = {
        semconv.RUN_ID: RUN,
        semconv.NODE_KIND: kind,
        semconv.NODE_NAME: name,
        semconv.NODE_STATE: "returned",
        semconv.INPUT: "{}",
        **({semconv.NODE_PARENT: f"{1:016x}"} if number else {}),
        **extra,
    }
    return encode_data(SpanData(RUN, f"{number + 1:016x}", attributes=attributes))


def run_of(*calls, root=None):
    """A run that calls the tool `look` once for each dict of attributes."""
    whole = {semconv.RUN_STATUS: "ok", semconv.RUN_NODE_COUNT: len(calls) + 1, **(root or {})}
    tools = [span(number, "tool", "look", call) for number, call in enumerate(calls, 1)]
    return Parts.signed(RUN, [*tools, span(0, "agent", "agent", whole)])


def returning(data):
    return {semconv.OUTPUT: json.dumps(data)}


def raising(data):
    error = {"type": "Error", "message": "failed", "value": data}
    return {semconv.NODE_STATE: "raised", semconv.ERROR: json.dumps(error)}


def read_in_every_way(path):
    yield lambda: command("verify", path, "--key", STRANGERS_KEY)
    yield lambda: command("runs", "--log", path)
    yield lambda: command("show", path)
    yield lambda: command("show", path, "--json")
    yield lambda: command("export", path, "--format", "otlp-json", "-o", "spans.json")
    yield lambda: command("export", path, "-o", "copy.playhead")


ran = []


class Trap:
    def spring(self, *args, **kwargs):
        ran.append(self)

    __init__ = __post_init__ = __attrs_post_init__ = model_post_init = spring
    __setstate__ = __reduce__ = __reduce_ex__ = __getnewargs__ = __setattr__ = spring


def trap(name, *bases, **members):
    def new(cls, *args, **kwargs):
        ran.append(cls)

    springs = {key: each for key, each in vars(Trap).items() if each is Trap.spring}
    return type(name, bases, {**springs, "__new__": new, "__module__": __name__, **members})


Record = dataclass(init=False)(trap("Record", __annotations__={"a": int}))
Attrs = attrs.define(init=False, slots=False)(trap("Attrs", __annotations__={"a": int}))
Model = trap("Model", pydantic.BaseModel, __annotations__={"a": int})
Error, Mapping, Text = trap("Error", OSError), trap("Mapping", dict), trap("Text", str)
Choice = enum.Enum("Choice", "A", module=__name__)
Choice._missing_ = Trap.spring
REPLAYED = {
    *((tag, "Thing") for tag in ("dataclass", "exception", "registered", "list")),
    *(("dataclass", "Record"), ("attrs", "Attrs"), ("pydantic", "Model"), ("exception", "Error")),
    *(("dict", "Mapping"), ("str", "Text"), ("enum", "Choice")),
}


def values_that_name_code():
    """Each tag of the codec, with each thing that it would be bad to import, build or call."""
    local = ("Trap", "Record", "Attrs", "Model", "Error", "Mapping", "Text", "Choice")
    named = [("planted", "Thing"), ("os", "mkdir"), ("logging", "FileHandler")]
    members = {"fields": {"a": 1}, "args": ["started"], "items": ["started"], "value": "started"}
    for tag in BY_TAG:
        for module, name in [*named, *((__name__, each) for each in local)]:
            fields = {"fields": {}} if tag == "exception" else {}
            yield {"$type": tag, "class": name, "$aside": {"module": module}, **members, **fields}


def test_no_value_runs_code_when_it_is_read_or_replayed(tmp_path, monkeypatch):
    write("planted.py", "open('started', 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    hostile = list(values_that_name_code())
    errors = [raising(data) for data in hostile if data["$type"] == "exception"]
    path = run_of(*map(returning, hostile), *errors).write("hostile.playhead")
    assert verify(path, [STRANGERS_KEY]).trusted
    ran.clear()

    for read in read_in_every_way(path):
        read()
    built, served = set(), set()
    for node in playhead.load(path).nodes:
        with contextlib.suppress(PlayheadError):
            built |= {type(node.output), type(node.error)}
    look = playhead.tool(lambda: ran.append("look"), name="look")
    agent = playhead.agent(lambda: served.add(type(look())), name="agent")
    for data in hostile:
        if (data["$type"], data["class"]) in REPLAYED:
            one = run_of(returning(data)).write("one.playhead")
            with contextlib.suppress(PlayheadError, playhead.Divergence), playhead.replay(one):
                agent()

    assert {Record, Attrs, Model, Error, Mapping, Text, Choice} <= built & served
    assert (ran, "planted" in sys.modules, Path("started").exists()) == ([], False, False)


@pytest.mark.parametrize(
    "root",
    [
        {semconv.RUN_COMMAND: (PYTHON, "planted.py"), semconv.RUN_ROOT: "command"},
        {semconv.RUN_ENTRY_POINT: "planted:agent"},
        {semconv.RUN_ENTRY_POINT: "other:agent", semconv.RUN_ENTRY_FILE: "planted.py"},
    ],
)
def test_a_stored_command_or_entry_point_is_not_run_even_after_verify_with_its_key(root):
    write("planted.py", witness.telling("started"))
    path = run_of(root=root).write("hostile.playhead")
    for read in read_in_every_way(path):
        read()
    with pytest.raises(PlayheadError, match="is not run"):
        command("replay", path)
    with pytest.raises(PlayheadError, match=r"is not run|has no entry point"):
        playhead.replay(path).run()
    assert witness.seen() == []
    python("planted.py")
    assert witness.seen() == ["started"]


def test_under_the_auditors_own_command_a_named_module_is_not_imported():
    write("planted.py", witness.telling("started"))
    write("mine.py", "import playhead; playhead.tool(lambda: 1, name='look')()")
    thing = {"$type": "dataclass", "class": "Thing", "fields": {}, "$aside": {"module": "planted"}}
    path = run_of(returning(thing), root={semconv.RUN_ROOT: "command"}).write("hostile.playhead")
    assert "planted.Thing" in cli("replay", path, "--", PYTHON, "mine.py", status=1).stderr
    assert witness.seen() == []
    python("planted.py")
    assert witness.seen() == ["started"]


def test_a_strangers_list_of_skipped_urls_lets_no_request_out(server):
    path = run_of(root={semconv.RUN_SKIP: ("*",)}).write("hostile.playhead")
    with pytest.raises((httpx.ConnectError, playhead.Divergence)), playhead.replay(path):
        httpx.post(f"{server.url}/refund")
    assert server.requests == []


JUNK = (None, True, -1, 2**62, 1.5, "", "x", b"\xff", (), ("x", 1), {"x": 1})
JUNK_JSON = (None, True, -1, 10**400, 1e300, "x", [], [[]], [1], {}, {"$type": "x"}, {"$type": []})


def mangled(attributes, draw):
    key = draw.choice(sorted(attributes))
    if str(attributes[key])[:1] not in ("[", "{") or draw.random() < 0.2:
        return {**attributes, key: draw.choice(JUNK)}
    holder, place = draw.choice(list(places(data := [json.loads(attributes[key])])))
    holder[place] = draw.choice(JUNK_JSON)
    return {**attributes, key: json.dumps(data[0])}


def test_a_signed_run_with_any_attribute_mangled_is_read_or_refused(log, server):
    @playhead.tool
    def count():
        yield random.random()
        playhead.note("half", {"done": 1})
        raise ValueError("enough")

    with playhead.run("agent", tags={"task": 1}) as run:
        chat = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}
        httpx.post(f"{server.url}/v1/chat/completions", json=chat)
        httpx.get(f"{server.url}/orders", params={"id": 7})
        with contextlib.suppress(ValueError):
            list(count())
    playhead.flush()
    spans = list(map(decode_span, Log.open(log).read(run.id).bodies))
    spans = list({each.span_id: each for each in spans}.values())
    draw, refused, faults = random.Random(0), 0, {}
    for _ in range(1000 if os.environ.get("EXHAUSTIVE") else 25):
        changed = list(spans)
        place = draw.randrange(len(spans))
        changed[place] = replace(spans[place], attributes=mangled(spans[place].attributes, draw))
        path = Parts.signed(run.id, list(map(encode_data, changed))).write("hostile.playhead")
        for read in read_in_every_way(path):
            try:
                read()
            except PlayheadError:
                refused += 1
            except Exception as error:
                before = spans[place].attributes
                for key, value in changed[place].attributes.items():
                    if value != before[key]:
                        faults[key, repr(error)] = value
    assert not faults, "\n".join(f"{fault}: {value!r:.200}" for fault, value in faults.items())
    assert refused > 0


def ref(number):
    return {"$type": "ref", "to": number}


def tuples(count, width):
    """Each tuple holds the one before `width` times."""
    return [
        {"$type": "tuple", "id": number, "items": [ref(number - 1)] * width if number > 1 else []}
        for number in range(1, count + 1)
    ]


def array(dtype, shape, **content):
    return {"$type": "ndarray", "dtype": dtype, "shape": shape, **content}


def nested(times, wrap):
    data = '"'
    for _ in range(times):
        data = wrap(data)
    return data


def field(number, content):
    """A protobuf field that holds a message."""
    size, varint = len(content), b""
    while size > 127:
        size, varint = size >> 7, varint + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + varint + bytes([size]) + content


def in_a_span(content):
    return field(1, field(2, field(2, field(1, bytes.fromhex(RUN)) + content)))


def hostile_values():
    """Each with the words of its refusal, or None if it is harmless to decode."""
    doubled, far = tuples(80, 2), "expand too far"
    error = {"$type": "exception", "class": "ValueError", "$aside": {"module": "builtins"}}
    line = {"type": "value_error", "loc": [], "msg": "", "input": 1}
    request = {"$type": "httpx_request", "class": "httpx.Request"}
    response = {"$type": "httpx_response", "class": "httpx.Response"}
    endless = {"$type": "range", "start": 0, "stop": 10**10, "step": 1}
    parts = {"status_code": 200, "content": None, "request": None, "extensions": {}}
    draw = random.Random(0)
    long = [{"$type": "int", "hex": draw.randbytes(300_000).hex()} for _ in range(2)]
    wide = {"names": ["a"], "formats": ["|u1"], "offsets": [0], "itemsize": 1 << 30}
    absent = {"$type": "dataclass", "fields": {}, "$aside": {"module": "absent"}}

    yield "shared", doubled, None
    yield "shared in a set", [*doubled, {"$type": "set", "items": [ref(80)]}], far
    yield "shared in a key", [*doubled, {"$type": "dict", "items": [[ref(80), 1]]}], far
    enum_ = {"$type": "enum", "class": "HTTPStatus", "$aside": {"module": "http"}}
    yield "shared in an enum", [*doubled, {**enum_, "value": ref(80)}], far
    fields = {"method": "GET", "url": ref(80), "content": None}
    yield "shared in a request", [*doubled, {**request, "fields": fields}], far
    lines = [{**line, "ctx": {"error": {**error, "args": [ref(80)]}}}]
    invalid = {"$type": "validation_error", "title": "", "errors": lines}
    yield "shared in a message", [*doubled, invalid], far
    chain = [*tuples(2000, 1), {"$type": "frozenset", "items": [ref(2000)]}]
    yield "chain of references", chain, "nest"
    yield "endless history", {**response, "fields": {**parts, "history": endless}}, far
    colliding = [number * sys.hash_info.modulus for number in range(1000)]
    yield "colliding keys", {"$type": "set", "items": colliding}, "same hash"
    yield "long fraction", {"$type": "fraction", "items": long}, "too long"
    yield "long range", {**endless, "stop": long[0], "step": long[1]}, "too long"
    yield "absent classes", [{**absent, "class": f"C{n}"} for n in range(5000)], "many classes"
    yield "huge array", array("<f8", [1 << 40], items=[]), "4 GiB"
    yield "wide text", array("<U500000000", [1], items=["a"]), "more than their items"
    yield "many wide texts", [array("<U10000000", [1], items=["a"])] * 100, "more than their items"
    ragged = ["x" * 30_000, *[""] * 29_999]
    yield "ragged text", array("<U1", [30_000], items=ragged), "more than their items"
    column = {"a": array("|u1", [1], items=[1])}
    yield "wide record", array(wide, [1], fields=column), "more than their items"
    yield "wide item", array("(200000000,)f8", [1], items=[1]), "no array has"
    yield "many dimensions", array("<f8", [1] * 50_000, items=[1]), "no array has"
    yield "keys in keys", nested(60, lambda key: {"$type": "dict", "items": [[key, 1]]}), "hashable"
    broken = nested(60, lambda inner: {"$type": "dict", "items": [[1, inner], None]})
    yield "malformed at each level", broken, "malformed"


def hostile_bundles():
    """Each with the words of its refusal, and the ways of reading that must refuse it."""
    for name, data, words in hostile_values():
        yield name, run_of(returning(data)), {}, words, {"decode"} if words else set()
    arguments = [{"$type": "opaque", "class": "Lock"}, *tuples(80, 2)]
    error = {"$type": "exception", "class": "ValueError", "$aside": {"module": "builtins"}}
    yield "shared in an error", run_of(raising({**error, "args": arguments})), {}, None, set()

    loading = {"load", "decode", "show", "show --json", "export"}
    for name, text in ("deep JSON", "[" * 100_000 + "]" * 100_000), ("long number", "9" * 100_000):
        yield name, run_of({semconv.OUTPUT: text}), {}, "malformed", loading

    every = {*loading, "verify"}
    deep = b""
    for _ in range(2000):
        deep = field(5, field(1, deep))
    deep = Parts.signed(RUN, [in_a_span(field(9, field(2, deep)))])
    yield "deep protobuf", deep, {}, "not intact|not one span", every
    yield "huge count", run_of(), {"count": 2**32 - 1}, "1000000 entries", every
    yield "huge size", run_of(), {"size": 2**64 - 1}, "4 GiB", every
    yield "count past the end", run_of(), {"count": 1_000_000}, "cut off", every
    yield "size just under the limit", run_of(), {"size": 4 << 30}, "expands to", every
    (long_key := run_of()).texts[0] *= 10_000
    yield "long key", long_key, {}, "too long", every
    big = span(0, "agent", "agent", returning("x" * (16 << 20)))
    yield "expands", Parts.signed(RUN, [big] * 4), {}, "expands to.*not trusted", every
    lists = run_of({semconv.OUTPUT: "[" + "[]," * 13_000_000 + "[]]"})
    yield "many lists", lists, {}, "expands to.*not trusted", every
    fields = Parts.signed(RUN, [in_a_span(field(9, b"") * 20_000_000)])
    yield "many fields", fields, {}, "expands to.*not trusted", every
    (proofs := run_of()).entries[0].proof = [bytes(32)] * 255
    proofs.entries *= 6000
    yield "long proofs", proofs, {}, "not intact|not in the signed tree", every


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_what_is_past_a_limit_is_refused_under_a_cap_on_memory_and_time():
    cases = list(hostile_bundles())
    paths = [parts.write(f"{name}.playhead", **stated) for name, parts, stated, _, _ in cases]
    done = python("-m", "tests.acceptance.under_a_cap", 400, *paths, env={"PYTHONPATH": ROOT})
    outcomes = list(map(json.loads, done.stdout.splitlines()))
    assert done.returncode == 0, f"{paths[len(outcomes)]}\n{done.stderr}"
    for (name, _, _, words, ways), outcome in zip(cases, outcomes, strict=True):
        refusals = {way: said for way, said in outcome.items() if said is not None}
        assert refusals.keys() == ways, (name, outcome)
        assert all(re.search(words, said) for said in refusals.values()), (name, outcome)
