"""Planted secrets and personal data reach no file, and the runs replay without the key."""

import asyncio
import logging
import os
import re
import sys
from pathlib import Path

import httpx
import openai
import pytest

import playhead
from playhead.admin import export
from playhead_exporter.log import Log
from playhead_exporter.redact import PSEUDONYM
from tests.acceptance.test_airline_runs import Airline
from tests.integrations.frameworks.stand_in import calls, script
from tests.support.programs import PYTHON, cli, python, write
from tests.support.replays import divergence, replayed
from tests.support.server import Reply, chat, chat_event, event_stream
from tests.support.shared import shared_rows

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LONG = bool(os.environ.get("EXHAUSTIVE"))
RULES = ["email", "phone", "card", "iban"]
KEY = "sk-proj-" + "Zq8xW3nV7bT1mK5rY9cL2dF6" * 2
COOKIE = "c00k1e7Hq2Lw9Zr4Tn6Xb"
ANN, DESK = "ann.lee@fastmail.com", "help.desk@posteo.de"
PHONE, CARD, IBAN = "+44 20 7946 0958", "4111 1111 1111 1111", "DE89 3704 0044 0532 0130 00"
NAME, PASSWORD = "Carla Diaz", "tr0ub4dor-horse"
PLANTED = [KEY[8:30], COOKIE, "ann.lee", "fastmail", "help.desk", PHONE[4:], CARD, IBAN[5:]]
PLANTED += NAME, PASSWORD
QUESTION = f"I am {ANN}, on {PHONE}. Move {CARD} to {IBAN}. My key is {KEY}"
PIECES = ["Done, ann.l", "ee@fastm", "ail.com. We will ring +44 20 79", "46 0958 today."]


def leaks(*folders, planted=PLANTED):
    """What is planted in any file, or in any entry of a log, after decompression too."""
    found = set()
    for folder in map(Path, folders):
        contents = {str(file): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
        for name, data in list(contents.items()):
            if name.endswith(".playhead"):
                contents[f"{name} unpacked"] = zstd.decompress(data[data.index(b"(\xb5/\xfd") :])
        if folder.name == ".playhead":
            log = Log.open(folder)
            for run in log.runs(limit=None):
                contents[run.id] = repr(log.read(run.id)).encode()
        assert contents
        found |= {(n, p) for n, data in contents.items() for p in planted if p.encode() in data}
    return found


def exported():
    Path("out").mkdir(exist_ok=True)
    for format, name in ("bundle", "a.playhead"), ("otlp-json", "a.json"), ("otlp-proto", "a.pb"):
        export.export_run("last", None, Path("out", name), format)
    return "out"


@pytest.fixture
def lose_key(config):
    """Once it is called, nothing may make the key again."""
    key, lost = config / "playhead/keys/pseudonym.key", []
    yield lambda: lost.append(key.unlink())
    assert not (lost and key.exists())


@pytest.fixture
def model(server):
    def respond(request):
        headers = {"Set-Cookie": f"session={COOKIE}", "X-Account": ANN}
        if request.method == "GET" or not request.json.get("stream"):
            return Reply(chat("".join(PIECES)), headers=headers)
        events = [*map(chat_event, PIECES), chat_event(finish_reason="stop"), b"data: [DONE]\n\n"]
        reply = event_stream(events)
        reply.headers.update(headers)
        return reply

    server.respond = respond
    return server


@playhead.tool
def account(email, api_key):
    raise LookupError(f"{email} has no card {CARD}")


def support(url, streamed, is_async):
    options = {"base_url": f"{url}/v1", "api_key": KEY, "max_retries": 0}

    def request(question):
        try:
            account(ANN, api_key=KEY)
        except LookupError as error:
            playhead.note("lookup", str(error))
        httpx.get(f"{url}/users/{ANN}", params={"key": KEY, "phone": PHONE})
        system = {"role": "system", "content": f"Escalate to {DESK}."}
        messages = [system, {"role": "user", "content": question}]
        return {"model": "gpt-4o", "messages": messages, "stream": streamed}

    @playhead.agent
    def answer(question):
        reply = openai.OpenAI(**options).chat.completions.create(**request(question))
        if not streamed:
            return reply.choices[0].message.content
        return "".join(chunk.choices[0].delta.content or "" for chunk in reply)

    @playhead.agent
    async def answer_async(question):
        async with openai.AsyncOpenAI(**options) as client:
            reply = await client.chat.completions.create(**request(question))
            if not streamed:
                return reply.choices[0].message.content
            return "".join([chunk.choices[0].delta.content or "" async for chunk in reply])

    return lambda: asyncio.run(answer_async(QUESTION)) if is_async else answer(QUESTION)


def test_the_search_finds_what_no_rule_removes(model, log):
    support(model.url, streamed=False, is_async=False)()
    places = {name for name, planted in leaks(log, exported()) if planted == "ann.lee"}
    assert {playhead.load("last").id, "out/a.playhead unpacked", "out/a.json", "out/a.pb"} <= places
    assert not leaks(log, "out", planted=PLANTED[:2])


@pytest.mark.parametrize(("streamed", "is_async"), [(False, False), (True, False), (True, True)])
def test_nothing_planted_is_stored_and_the_run_replays(model, lose_key, streamed, is_async):
    playhead.init(redact=RULES)
    program = support(model.url, streamed, is_async)
    assert program() == "".join(PIECES)
    assert QUESTION in model.requests[-1].json["messages"][1]["content"]
    model.stop()
    assert not leaks(".playhead", exported())
    assert len(PSEUDONYM.findall(playhead.load("last").output)) == 2
    lose_key()
    playhead.init()
    assert replayed(program, "out/a.playhead") == "".join(PIECES)
    with playhead.replay("last") as replay:
        replay.run()
    assert replay.result.digest == replay.recording.digest
    export.save(replay.result, Path("out/result.json"))
    assert not leaks("out")


def test_a_marker_names_the_rule_and_never_the_text():
    playhead.init(redact=RULES)
    with playhead.run(f"for {ANN}", tags={"customer": ANN, "token": KEY}):
        pass
    run = playhead.load("last")
    assert run.tags["token"] == "[REDACTED:credentials]"
    assert PSEUDONYM.fullmatch(run.tags["customer"])["rule"] == "email"
    assert run.name == f"for {run.tags['customer']}"
    assert not leaks(".playhead")


def fussy(text):
    if "ann.lee" in text:
        raise ValueError(f"cannot read {text}")
    return text


def broken(text):
    raise ValueError(f"cannot read {text}")


@pytest.mark.parametrize("rule", [fussy, broken])
def test_a_rule_that_raises_withholds_the_value_and_marks_a_gap(model, caplog, rule):
    caplog.set_level(logging.DEBUG, "playhead")
    playhead.init(redact=[rule])
    with playhead.run("ticket", tags={"customer": ANN}):
        playhead.tool(lambda to, text: "sent", name="send")(ANN, "Hello")
        assert support(model.url, streamed=False, is_async=False)() == "".join(PIECES)
    run = playhead.load("last")
    assert (run.status, run.digest) == ("ok", None)
    assert [node.kind for node in run.nodes] == ["agent", "tool", "agent", "tool", "http", "llm"]
    assert re.search(f"withheld.*{rule.__name__}", run.gaps[0])
    assert rule.__name__ in caplog.text
    assert "ann.lee" not in caplog.text
    assert not leaks(".playhead", exported(), planted=PLANTED[:4])
    assert "[REDACTED:withheld]" in run.nodes[3].error_text
    if rule is fussy:
        assert run.nodes[1].input == {"to": "[REDACTED:withheld]", "text": "Hello"}
        assert run.nodes[1].output == "sent"


def test_a_withheld_answer_is_never_served():
    playhead.init(redact=[fussy])
    owner = playhead.tool(lambda: {"email": ANN, "plan": "gold"}, name="owner")
    desk = playhead.agent(lambda: owner()["plan"], name="desk")
    desk()
    assert "Its answer was withheld" in divergence(desk)


def test_a_rule_may_make_calls_of_its_own(server):
    server.respond = lambda request: request.body.decode().replace("Ann Lee", "someone")
    with httpx.Client() as client:
        playhead.init(redact=[lambda text: client.post(server.url, content=text).text])
        playhead.agent(lambda text: None, name="desk")("Dear Ann Lee")
    run = playhead.load("last")
    assert (len(run.nodes), run.gaps) == (1, ())
    assert "Ann" not in run.input["text"]


SHOP = f"""
    import os, shutil, sys, urllib3, playhead

    playhead.init(redact=["email", lambda text: text.replace({PHONE!r}, "PHONE")])
    text = f"From {{sys.argv[1]}} to {DESK}: {{input()}} {{sys.argv[4]}}, {{sys.argv[6]}}"
    body = {{"model": "gpt-4o", "messages": [{{"role": "user", "content": text}}], "stream": True}}
    url, headers = os.environ["URL"] + "/chat/completions", {{"X-Api-Key": {KEY!r}}}
    urllib3.request("POST", url, json=body, headers=headers)

    # The files by which the command and its process talk are gone once it has ended.
    shutil.copytree(os.environ["PLAYHEAD_COMMAND"], "out", dirs_exist_ok=True)
    raise LookupError(text)
"""


def test_a_recorded_command_keeps_nothing_planted_and_replays(model, lose_key):
    env = {"URL": f"{model.url}/v1"}
    flags = "--redact", "card,iban", "--redact", "field:name"
    command = "--", PYTHON, write("shop.py", SHOP), ANN, f"--api-key={KEY}"
    command += "--name", NAME, "--password", PASSWORD
    done = cli("record", *flags, *command, env=env, stdin=f"{PHONE} or {CARD}\n", status=1)
    assert "init(redact=...) came after" not in done.stderr
    model.stop()
    assert not leaks(".playhead", exported())
    stated = playhead.load("last").root.attributes
    assert stated["playhead.run.command"][2] in stated["playhead.run.pseudonyms"]
    lose_key()
    allow = "--allow-write", "out"
    for given in (), command:
        assert (
            "Something was let through: a write to out"
            in cli("replay", "last", *allow, *given, env=env).stderr
        )
    assert not leaks("out")


def test_rules_that_come_late_to_a_command_say_so_and_reach_its_subprocesses():
    program = f"""
        import subprocess, sys, playhead

        send = playhead.tool(lambda to: None, name="send")
        if len(sys.argv) == 1:
            send("early")
            playhead.init(redact=["email"])
            subprocess.run([sys.executable, __file__, "child"], check=True)
        send({ANN!r})
    """
    done = cli("record", "--", PYTHON, write("late.py", program))
    assert "init(redact=...) came after some calls had been stored" in done.stderr
    log = Log.open(".playhead")
    assert len(log.runs()) == 2
    assert not leaks(".playhead")


def test_child_processes_get_the_rules_or_withhold_their_values():
    program = f"""
        import multiprocessing, playhead
        from concurrent.futures import ProcessPoolExecutor

        @playhead.tool
        def send(to):
            return len(to)

        def named(text):
            return text.replace("Ann Lee", "NAME")

        if __name__ == "__main__":
            unnamed = lambda text: named(text)
            for method, rule in ("fork", unnamed), ("spawn", named), ("spawn", unnamed):
                playhead.init(redact=["email", rule])
                context = multiprocessing.get_context(method)
                with playhead.run("parent"), ProcessPoolExecutor(1, context) as pool:
                    print(pool.submit(send, "Ann Lee, {ANN}").result())
    """
    done = python(write("pools.py", program))
    assert done.stdout.split() == ["29"] * 3, done.stderr
    log = Log.open(".playhead")
    runs = [playhead.load(run.id) for run in reversed(log.runs())]
    forked, spawned, lacking = (run for run in runs if run.link)
    assert len(PSEUDONYM.findall(forked.input["to"])) == 2
    assert forked.input == spawned.input
    assert "lacks the redaction rule function:__main__.<lambda>" in lacking.gaps[0]
    assert not leaks(".playhead", planted=["Ann Lee", "ann.lee"])


def test_a_killed_run_lists_its_pseudonyms():
    program = f"""
        import os, playhead

        playhead.init(redact=["email"])
        with playhead.run("killed"):
            playhead.flush()
            playhead.tool(lambda: {ANN!r}, name="owner")()
            playhead.flush()
            os._exit(9)
    """
    python(write("killed.py", program))
    run = playhead.load("last")
    assert run.status == "incomplete"
    assert list(run.root.attributes["playhead.run.pseudonyms"]) == [run.nodes[1].output]
    assert not leaks(".playhead")


def test_a_langgraph_agent_replays_without_the_key(server, lose_key):
    agents = pytest.importorskip("langchain.agents")
    chat_model = pytest.importorskip("langchain_openai").ChatOpenAI

    def find(email: str) -> dict:
        """Look a customer up."""
        return {"email": email, "card": CARD}

    server.respond = script(calls(("find", {"email": ANN})), f"Refunded {CARD} of {ANN}.")
    model = chat_model(model="gpt-4o", base_url=f"{server.url}/v1", api_key=KEY)
    graph = agents.create_agent(model, [find], system_prompt=f"Escalate to {DESK}.")

    def program():
        return graph.invoke({"messages": [("user", f"I am {ANN}")]})["messages"][-1].content

    playhead.init(redact=RULES)
    program()
    server.stop()
    assert not leaks(".playhead", exported())
    lose_key()
    assert ANN in replayed(program)


def test_airline_runs_replay_with_rules_on(server, lose_key):
    """Every twentieth, or all 100 with EXHAUSTIVE=1."""
    runs = shared_rows("airline-runs.jsonl")[:: 1 if LONG else 20]
    playhead.init(redact=["email", "phone", "card"])
    agent, recordings = Airline(server.url), []
    server.respond = lambda request: chat(**agent.script[len(request.json["messages"])])
    for run in runs:
        agent.script = run["messages"]
        agent.converse(run["task_id"])
        recordings.append(playhead.load("last"))
    server.stop()
    lose_key()
    addresses = set(re.findall(r"\w[\w.]+@example\.com", repr(runs)))
    assert addresses
    assert not leaks(".playhead", planted=addresses)
    for run, recording in zip(runs, recordings, strict=True):
        agent.script = run["messages"]
        replayed(lambda run=run: agent.converse(run["task_id"]), recording)


SURROUNDED = """
    import os, pathlib, subprocess, sys

    def read(name, encoding="utf-8"):
        return pathlib.Path(name).read_text(encoding)

    sizes = [len(read(name)) > 0 for name in ("notes.txt", "settings.json", "config.yaml", ".env")]
    read("export.txt", "utf-16"), pathlib.Path("blob.bin").read_bytes(), os.listdir("inbox")
    for name in "CUSTOMER", "SHOP_API_KEY", "DB_PASSWORD", "DATABASE_URL", "GREETING":
        os.environ[name]
    print(read("notes.txt"))
    for piece in (os.environ["CUSTOMER"][:5], os.environ["CUSTOMER"][5:]):
        print(piece, end="", flush=True)
    command = ["sh", "-c", "cat; cat notes.txt >&2; echo $DB_PASSWORD", os.environ["CUSTOMER"]]
    subprocess.run(command, input=read("notes.txt"), text=True, capture_output=True)
    subprocess.run("cat notes.txt > copy.txt; cat notes.txt", shell=True)
    read("copy.txt")
"""


@pytest.mark.parametrize("rules", [RULES, []], ids=["personal data", "credentials alone"])
def test_nothing_planted_is_stored_of_files_variables_programs_and_output(rules):
    files = {
        "notes.txt": QUESTION,
        "settings.json": f'{{"password": "{PASSWORD}", "owner": "{DESK}"}}',
        "config.yaml": f"db:\n  password: {PASSWORD}\nkey: {KEY}\n",
        ".env": f"SESSION={COOKIE}\n",
        f"inbox/{ANN}.eml": "",
    }
    for name, text in files.items():
        write(name, text)
    Path("export.txt").write_text(QUESTION, "utf-16")
    Path("blob.bin").write_bytes(b"\xff\x00 " + KEY.encode() + b" \x00")
    variables = {
        "CUSTOMER": ANN,
        "SHOP_API_KEY": COOKIE,
        "DB_PASSWORD": PASSWORD,
        "DATABASE_URL": f"postgres://shop:{PASSWORD}@db/shop",
        "GREETING": f"Ring {PHONE}, with {KEY}",
    }
    flags = [f"--redact={rule}" for rule in rules]

    done = cli("record", *flags, "--", PYTHON, write("shop.py", SURROUNDED), env=variables)

    assert done.stdout.count(QUESTION) == 2
    root = playhead.load("last").root
    assert {*variables} <= {*root.variables}
    assert any(each.content and b"My key is" in each.content for each in root.files)
    planted = PLANTED if rules else [KEY[8:30], COOKIE, PASSWORD]
    wide = [each.encode("utf-16-le") for each in planted]
    stored = b"".join(each.content or b"" for each in root.files)
    assert not [each for each in [*map(str.encode, planted), *wide] if each in stored]
    assert not leaks(".playhead", exported(), planted=planted)
    cli("replay", "last", env=variables)
