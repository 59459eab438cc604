"""A kept test passes as written, in a fresh clone, for every kind of run."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import playhead
from playhead.runtime.sources.load import list_runs
from tests.pytest_plugin.project import (
    SHOP,
    enter_fresh_clone,
    enter_project,
    own_imports,
    plain_pytest,
    quick_pytest,
    stop_recording,
)
from tests.support import witness
from tests.support.commands import command
from tests.support.programs import PYTHON, python, write
from tests.support.shared import REPOSITORY

EXAMPLES = REPOSITORY / "examples"

KINDS = """
    import sys

    import playhead
    from shop import refund, support, support_async

    class Refused(Exception):
        pass

    @playhead.agent
    def streaming(amount):
        yield refund(amount)
        yield refund(amount + 1)

    @playhead.agent
    async def streaming_async(amount):
        yield refund(amount)

    @playhead.agent
    def failing(amount):
        raise Refused(refund(amount))

    @playhead.agent
    def exiting(amount):
        sys.exit(refund(amount))

    class Desk:
        @playhead.agent
        def answer(self, amount):
            return refund(amount)

        @classmethod
        @playhead.agent
        def shared(cls, amount):
            return refund(amount)

    def block():
        with playhead.run("nightly"):
            refund(7)

    if __name__ == "__main__":
        block() if sys.argv[1] == "block" else Desk().answer(8)
"""
SCRIPT = """
    import asyncio
    import contextlib
    import os
    import sys

    import playhead
    from sibling import helped

    sys.path.insert(0, os.getcwd())
    import kinds

    @playhead.agent
    def scripted(amount):
        return kinds.refund(amount)

    async def drain():
        return [item async for item in kinds.streaming_async(4)]

    if __name__ == "__main__":
        playhead.init()
        scripted(1), helped(), kinds.support(2), asyncio.run(kinds.support_async(3))
        next(kinds.streaming(3)), asyncio.run(drain()), kinds.refund(9)
        kinds.block(), kinds.Desk().answer(8), kinds.Desk.shared(6)
        for agent in (kinds.failing, kinds.exiting):
            with contextlib.suppress(BaseException):
                agent(5)
"""
SIBLING = """
    import playhead

    @playhead.agent
    def helped():
        return "from beside the script"
"""
SETS = """
    import sys
    from shop import refund

    refund(list({f"order {number}" for number in range(30)}))
    sys.exit(3)
"""


def keep(*arguments):
    assert command("keep", *arguments)[0] == 0


def test_each_kind_of_run_passes_as_kept_under_plain_pytest_in_a_fresh_clone(monkeypatch):
    enter_project()
    write("shop.py", SHOP), write("kinds.py", KINDS), write("sets.py", SETS)
    write("jobs/script.py", SCRIPT), write("jobs/sibling.py", SIBLING)
    write(".gitignore", "__pycache__\n")
    done = python("jobs/script.py")
    assert done.returncode == 0, done.stderr
    commands = {"nightly": "block", "answer": "method"}
    runs = list_runs(None, None)
    for run in runs:
        word = commands.get(run.name.split(".")[-1])
        keep(run.id, run.name, *(["--", "python", "kinds.py", word] if word else []))
    assert command("record", "--", PYTHON, os.path.abspath("sets.py"))[0] == 3
    keep("last", "sets")
    assert witness.seen()
    enter_fresh_clone(monkeypatch)

    session = plain_pytest()

    assert session.status == 0, session.output
    assert len(session.outcomes) == len(runs) + 1 == 13
    assert witness.seen() == []
    assert not Path(".playhead").exists()
    assert (
        'status == "error"  # The recorded failure: ' in Path("tests/test_failing.py").read_text()
    )


def test_a_bundle_a_span_file_and_a_killed_run_pass_as_kept(monkeypatch):
    enter_project()
    write("shop.py", SHOP), write("app.py", "from shop import support\nsupport(2)")
    write(
        "hang.py", "import os, playhead\nplayhead.tool(lambda: playhead.flush() and os._exit(9))()"
    )
    with own_imports():
        playhead.init()
        __import__("shop").support(2)
        stop_recording()
    command("export", "last", "-o", "../run.playhead")
    command("export", "last", "-o", "../run.json", "--format", "otlp-json")
    monkeypatch.setenv("XDG_CONFIG_HOME", os.path.abspath("../colleague"))
    keep("../run.playhead", "bundle", "--trust")
    keep("../run.json", "spans", "--", "python", "app.py")
    command("record", "--log", "../other", "--", PYTHON, "hang.py")
    keep("last", "killed", "--log", "../other")
    assert witness.seen()
    enter_fresh_clone(monkeypatch)

    session = quick_pytest()

    assert session.outcomes == dict.fromkeys(["test_bundle", "test_killed", "test_spans"], "")
    assert witness.seen() == []


def test_a_run_kept_in_a_subfolder_replays_there_and_fails_once_the_agent_changes(monkeypatch):
    enter_project()
    write("app/shop.py", SHOP)
    os.chdir("app")
    with own_imports():
        playhead.init()
        __import__("shop").support(2)
        stop_recording()
    keep("last", "refund")
    os.chdir("..")
    enter_fresh_clone(monkeypatch)
    assert quick_pytest().outcomes == {"test_refund": ""}

    write("app/shop.py", SHOP.replace("return refund(amount)", "return refund(amount * 2)"))

    assert "amount differs" in quick_pytest().outcomes["test_refund"]


def test_a_frameworks_agent_passes_as_kept_with_a_command(monkeypatch):
    enter_project()
    source = """
        import os, pathlib
        from langchain_core.runnables import RunnableLambda
        from langchain_core.tools import tool

        @tool
        def refund(amount: int) -> str:
            "Send money back."
            pathlib.Path(os.environ["WITNESS"]).write_text("refund ")
            return "sent"

        (RunnableLambda(lambda amount: {"amount": amount}) | refund).invoke(40)
    """
    write("app.py", source)
    playhead.init()
    runpy.run_path("app.py")
    stop_recording()
    assert witness.seen()
    with pytest.raises(playhead.PlayheadError, match=re.escape("-- python app.py")):
        keep("last", "framework")
    keep("last", "framework", "--", "python", "app.py")
    enter_fresh_clone(monkeypatch)

    assert quick_pytest().outcomes == {"test_framework": ""}
    assert witness.seen() == []


def test_a_client_that_is_built_at_import_needs_no_key_and_no_address(server, monkeypatch):
    enter_project()
    source = """
        import openai
        import playhead

        client = openai.OpenAI()

        @playhead.agent
        def ask():
            return client.chat.completions.create(model="m", messages=[]).id
    """
    write("app.py", source)
    write("tests/test_before.py", "import app\ndef test_other(): ...")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    with own_imports():
        playhead.init()
        __import__("app").ask()
        stop_recording()
    server.stop()
    keep("last", "client")
    enter_fresh_clone(monkeypatch)

    assert quick_pytest().outcomes == {"test_other": "", "test_client": ""}


def test_the_demos_incident_is_a_test_that_fails_on_the_bug_and_passes_on_the_fix(monkeypatch):
    enter_project()
    shutil.copy(EXAMPLES / "support_agent.py", ".")
    witness.stand_in_for("payments.txt")
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    demo = runpy.run_path(str(EXAMPLES / "demo.py"))
    with subprocess.Popen([PYTHON, EXAMPLES / "stand_in.py"], stdout=subprocess.PIPE) as model:
        try:
            monkeypatch.setenv("OPENAI_BASE_URL", model.stdout.readline().decode().strip())
            monkeypatch.setenv("OPENAI_API_KEY", "key")
            monkeypatch.setenv("OPENAI_MODEL", "stand-in")
            with own_imports():
                playhead.init()
                __import__("support_agent").support_agent("Order A-1042 arrived broken.")
                stop_recording()
        finally:
            model.terminate()
    assert witness.seen() == ["A-1042", "4000", "EUR"]
    keep("last", "refund")
    enter_fresh_clone(monkeypatch)
    witness.stand_in_for("payments.txt")

    assert quick_pytest().outcomes == {"test_refund": ""}
    assert witness.seen() == []

    demo["add_assertion"](Path("tests/test_refund.py"))
    assert "'refused' in 'Refund of 4000 EUR sent.'" in quick_pytest().outcomes["test_refund"]
    assert witness.seen() == ["A-1042", "4000", "EUR"]

    demo["add_guardrail"](Path("support_agent.py"))
    assert quick_pytest().outcomes == {"test_refund": ""}
