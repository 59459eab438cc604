"""`show`, `export` and `keep` with `--session`, and the commands that take a session's file."""

import contextlib
import json
import shutil
from pathlib import Path

import pytest

import playhead
from playhead_exporter.log import read_bundle_runs
from playhead_exporter.zstd_compat import zstd
from tests.support.commands import command
from tests.support.programs import cli, cli_json, python, save, write
from tests.support.server import chat as completion

AGENT = """
    import playhead

    @playhead.llm
    def model(messages):
        last = messages[-1]["content"]
        return "The money is on its way." if last == "Sent." else "How can I help?"

    @playhead.tool
    def refund(order):
        return "Sent."

    def history_of(session, message):
        return [{"role": "user", "content": message}]

    @playhead.agent
    def chat(user, session, message):
        playhead.tag(user=user, session=session)
        messages = history_of(session, message)
        if "Refund" in message:
            messages.append({"role": "tool", "content": refund(7)})
        return {"answer": model(messages), "words": len(message.split())}
"""
REMEMBERING = AGENT.replace(
    'return [{"role": "user", "content": message}]',
    'return (HISTORY.append({"role": "user", "content": message}), HISTORY)[1]',
).replace("import playhead\n", "import playhead\n    HISTORY = []\n")
TALK = """
    import playhead, support

    playhead.init()
    support.chat("ada", "81", "Hello")
    support.chat("bob", "82", "I am Bob")
    support.chat("ada", "81", "Refund order 7")
    support.chat("ada", "83", "Write to ada@example.com")
    support.chat("ada", "83", "Again: ada@example.com")
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sessions")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write("support.py", AGENT)
        write("pyproject.toml", "")
        done = python(write("talk.py", TALK), env={"XDG_CONFIG_HOME": str(folder / "config")})
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture
def talked(recorded, tmp_path):
    shutil.copytree(recorded, tmp_path, dirs_exist_ok=True)


def shown(*arguments):
    return json.loads(command("show", *arguments, "--json")[1])["turns"]


def said(*arguments):
    return [turn["user"] for turn in shown(*arguments)]


def change(old, new, file="support.py"):
    save(file, Path(file).read_text().replace(old, new))


def test_show_prints_a_session_turn_by_turn(talked):
    first, second = shown("--session", 81)
    assert (first["user"], first["tools"], first["answer"]) == ("Hello", [], "How can I help?")
    assert [(x["name"], x["input"], x["output"]) for x in second["tools"]] == [
        ("refund", {"order": 7}, "Sent.")
    ]
    lines = [line.split(None, 1) for line in command("show", "--session", 81)[1].splitlines()]
    assert [line for line in lines if line and line[0] != "run"] == [
        ["session", "81  user ada"],
        ["user", "Hello"],
        ["agent", "How can I help?"],
        ["user", "Refund order 7"],
        ["tool", 'refund(order=7) -> "Sent."'],
        ["agent", "The money is on its way."],
    ]
    assert [turn["tags"]["session"] for turn in shown("--user", "ada")] == ["81", "81", "83", "83"]


def test_a_block_with_a_whole_conversation_shows_each_message_once(log, server):
    from openai import OpenAI

    client, messages = OpenAI(base_url=server.url, api_key="key"), []
    server.respond = lambda request: completion(f"Answer {len(request.json['messages'])}")
    with playhead.run("chat", tags={"session": "1"}):
        for text in ("One", "Two"):
            messages.append({"role": "user", "content": text})
            reply = client.chat.completions.create(model="m", messages=messages).choices[0].message
            messages.append({"role": "assistant", "content": reply.content})
    playhead.flush()
    turns = [(turn["user"], turn["answer"]) for turn in shown("--session", 1)]
    assert turns == [("One", "Answer 1"), ("Two", "Answer 3")]


def test_show_has_what_the_user_got_and_not_what_the_model_said(log):
    @playhead.llm
    def model(prompt):
        return "Something rude"

    @playhead.agent
    def guarded(question):
        playhead.tag(session="1")
        model(f"Be brief. {question}")
        if question == "Fail":
            raise ValueError("no")
        yield from ("I cannot ", "say that.\x1b[2J")

    list(guarded("Well?"))
    with pytest.raises(ValueError, match="no"):
        list(guarded("Fail"))
    playhead.flush()
    turns = [(x["user"], x["answer"], x["error"]) for x in shown("--session", 1)]
    assert turns == [("Well?", "I cannot say that.\x1b[2J", None), ("Fail", None, "ValueError: no")]
    assert "\x1b" not in command("show", "--session", 1)[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("show", "Name a run"),
        ("show --session 99", "No run has the session 99"),
        ("show last --session 81", "names one run"),
        ("show --session 81 --provenance", "for one run"),
        ("export --session 81 --user bob -o x", "the session 81 and the user bob"),
        ("keep --session 81", "Missing NAME"),
    ],
)
def test_a_wrong_choice_of_runs_is_explained(talked, line, message):
    with pytest.raises(playhead.PlayheadError, match=message):
        command(*line.split())


def test_a_session_is_one_file_that_needs_no_log(talked):
    command("export", "--session", 81, "-o", "chat.playhead")
    shutil.rmtree(".playhead")
    assert b"Bob" not in zstd.decompress(Path("chat.playhead").read_bytes().partition(b"\n")[2])
    assert said("chat.playhead") == said("--session", 81, "--log", "chat.playhead")
    assert said("chat.playhead") == ["Hello", "Refund order 7"]
    assert len(json.loads(command("runs", "chat.playhead", "--json")[1])) == 2
    verified = cli_json("verify", "chat.playhead", "--replay")
    assert [each["verdict"] for each in verified["replays"]] == ["equal", "equal"]
    assert "That these are all the runs of a session or a user." in verified["not_proven"]
    gate = cli_json("gate", "chat.playhead", "--limit=1", "--min-score=0", "--min-coverage=0")
    assert [(x["name"], x["status"]) for x in gate["recordings"]] == [
        ("chat#1", "holds"),
        ("chat#2", "holds"),
    ]
    change("refund(7)", "refund(8)")
    replayed = cli_json("replay", "chat.playhead", status=1)
    assert [turn["proven"] for turn in replayed["turns"]] == [True, False]
    fixed = cli("replay", "chat.playhead", "--live", "tool:refund", "--match", "order")
    assert "2 of 2 turns held." in fixed.stderr


@pytest.mark.parametrize("flags", [("--format", "otlp-json"), ("--redact", "email")])
def test_a_session_exports_as_spans_and_with_pseudonyms(talked, flags):
    command("export", "--session", 83, "-o", "chat", *flags)
    first, second = (text.split()[-1] for text in said("chat"))
    assert first == second
    assert (first == "ada@example.com") == ("--format" in flags)


def test_a_part_of_a_file_holds_only_the_runs_that_were_asked_for(talked):
    command("export", "--user", "ada", "-o", "ada.playhead")
    command("export", "ada.playhead", "--session", 81, "-o", "chat.playhead")
    command("export", "last", "--log", "chat.playhead", "-o", "turn.playhead")
    assert said("chat.playhead") == ["Hello", "Refund order 7"]
    assert playhead.load("turn.playhead").input["message"] == "Refund order 7"
    assert command("verify", "chat.playhead")[0] == command("verify", "turn.playhead")[0] == 0


@pytest.mark.parametrize("count", [0, 1, 3, 5])
def test_a_file_that_states_another_number_of_runs_is_refused(talked, count):
    command("export", "--user", "ada", "-o", "ada.playhead")
    line, _, frame = Path("ada.playhead").read_bytes().partition(b"\n")
    edited = count.to_bytes(4) + zstd.decompress(frame)[4:]
    Path("ada.playhead").write_bytes(line + b"\n" + zstd.compress(edited))
    with pytest.raises(playhead.PlayheadError, match=r"damaged|cut off|was changed"):
        command("show", "ada.playhead")


def pytest_here(*arguments):
    return python("-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments).stdout


def test_a_session_is_kept_as_one_test_that_names_the_turn_that_diverges(talked):
    kept = cli_json("keep", "--user", "ada", "refund")
    assert (len(kept["ids"]), kept["replaced"], kept["warnings"]) == (4, {"email": 1}, [])
    assert "ada@example.com" not in " ".join(said(kept["recording"]))
    shutil.rmtree(".playhead")
    before = Path(kept["recording"]).read_bytes()
    assert "1 passed" in pytest_here("--playhead-record=all")
    assert Path(kept["recording"]).read_bytes() == before
    change("refund(7)", "refund(8)")
    write(
        "tests/test_more.py",
        """
        import pytest

        @pytest.mark.playhead("refund", live="tool:refund", match="order")
        def test_a_fix(playhead_replay):
            results = [turn.rerun() for turn in playhead_replay.turns()]
            assert results[1].select("tool:refund")[0].input == {"order": 8}

        @pytest.mark.playhead("refund")
        def test_too_few(playhead_replay):
            playhead_replay.rerun()
        """,
    )
    printed = pytest_here()
    assert "2 failed, 1 passed" in printed
    assert "Divergence at tool:refund#1" in printed
    assert "This was in turn 2 of 4" in printed
    assert "has 4 turns, and the test ended in turn 1" in printed


def test_a_kept_session_replays_an_agent_that_keeps_its_history_in_memory():
    write("support.py", REMEMBERING)
    assert python(write("talk.py", TALK.replace('"bob", "82"', '"ada", "81"'))).returncode == 0
    command("keep", "--session", 81, "chat")
    assert "1 passed" in pytest_here()


def test_each_flipped_byte_of_a_sessions_file_is_caught_or_changes_nothing(talked):
    command("export", "--session", 81, "-o", path := Path("chat.playhead"))
    expected = read_bundle_runs(path)
    line, _, frame = path.read_bytes().partition(b"\n")
    content = zstd.decompress(frame)
    for offset in [*range(8), *range(8, len(content), 41)]:
        changed = bytearray(content)
        changed[offset] ^= 1 << offset % 8
        path.write_bytes(line + b"\n" + zstd.compress(changed))
        with contextlib.suppress(playhead.PlayheadError):
            assert read_bundle_runs(path) == expected, offset
