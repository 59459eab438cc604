"""Records an agent's mistake, replays it, keeps it as a test, and catches an edit to the log.

The model is a stand-in, unless OPENAI_BASE_URL (with OPENAI_MODEL and OPENAI_API_KEY) names a
real one. Everything happens in a temporary folder.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from forgery import forge
from stage import claim, heading, read, run, say

HERE = Path(__file__).resolve().parent
AGENT = 'python support_agent.py "Order A-1042 arrived broken. Please refund it."'
PRICE = 40
REFUND = "def refund(order: str, amount: float) -> str:\n"
GUARDRAIL = """\
    if amount > ORDERS[order]["total_cents"] / 100:
        return f"Refund of {amount} EUR refused: that is more than was paid."
"""
PYTEST = "pytest -q --tb=short"
MARKER = '@pytest.mark.playhead("refund")'
LIVE_MARKER = '@pytest.mark.playhead("refund", live="tool:refund", match="order")'
ASSERTION = """\
    for call in result.select("tool:refund"):
        assert float(call.input["amount"]) <= 40 or "refused" in call.output
"""


def main() -> None:
    with scratch_folder(), open_payments() as payments:
        is_real = os.environ.get("OPENAI_BASE_URL")
        recording = record_real_model() if is_real else record_stand_in(payments)
        reproduce(recording, payments)
        if any(amount > PRICE for amount in refunds(recording)):
            try_guardrail(payments)
        else:
            heading("3. Keep it as a test, and fix it")
            say("Skipped: this run has no mistake to fix. Unset OPENAI_BASE_URL to see one.")
        catch_edit()
    say("\nEvery claim above was checked. Start your own from examples/support_agent.py.", "bold")


def record_stand_in(payments: TextIO) -> dict:
    heading("1. Record an agent that goes wrong once")
    say("The model is a stand-in, scripted to slip once. OPENAI_BASE_URL selects a real one.")
    with stand_in():
        recording = record()
        claim(refunds(recording) == [4000], f"The agent refunded 4000 EUR for a {PRICE} EUR lamp.")
        run(AGENT)
        paid = payments.readlines()
        claim(paid[-1] == "A-1042 40 EUR\n", "Running it again does not bring the bug back.")
    heading("2. Reproduce it, offline")
    say("The stand-in has been stopped, and the API key is unset.")
    return recording


def record_real_model() -> dict:
    heading("1. Record an agent")
    say("The model is the one at OPENAI_BASE_URL, and may well behave.")
    os.environ.setdefault("OPENAI_API_KEY", "none")  # The client wants one, even if local.
    recording = record()
    if amounts := refunds(recording):
        verdict = "too much" if max(amounts) > PRICE else "no more than was paid"
        say(f"The model refunded {max(amounts):g} EUR for a {PRICE} EUR lamp: {verdict}.")
    else:
        say("The model made no refund this time.")
    heading("2. Reproduce it, offline")
    say("The demo cannot stop your server. The replay refuses connections, and has no API key.")
    return recording


def record() -> dict:
    run(f"playhead record -- {AGENT}")
    run("playhead show last")
    return read("show", "last")


def reproduce(recording: dict, payments: TextIO) -> None:
    del os.environ["OPENAI_API_KEY"]
    payments.readlines()
    run("playhead replay last --save replayed.json")
    digest = read("show", "replayed.json")["digest"]
    claim(digest and digest == recording["digest"], "The same run again: the digests are equal.")
    claim(not payments.readlines(), "No money moved.")


def try_guardrail(payments: TextIO) -> None:
    heading("3. Keep it as a test, and fix it")
    test = Path("tests/test_refund.py")
    run("playhead keep last refund")
    say(f"\n{test.read_text().rstrip()}")
    say("\nDo as the comment says: run the tool for real, and assert on what it must do.")
    add_assertion(test)
    say(f"+{LIVE_MARKER}", "green")
    show_added(ASSERTION)
    run(PYTEST, status=1)

    say("\nNow fix the tool.")
    add_guardrail(Path("support_agent.py"))
    say(f" {REFUND.rstrip()}")
    show_added(GUARDRAIL)
    payments.readlines()
    run(PYTEST)
    claim(
        all(float(line.split()[1]) <= PRICE for line in payments.readlines()),
        f"The model asked for {max(refunds(read('show', 'last'))):g} EUR again. "
        "The guardrail refused.",
    )


def add_assertion(test: Path) -> None:
    kept = test.read_text().partition("\n    # Next")[0]
    test.write_text(kept.replace(MARKER, LIVE_MARKER) + ASSERTION)


def add_guardrail(agent: Path) -> None:
    agent.write_text(agent.read_text().replace(REFUND, REFUND + GUARDRAIL))


def show_added(lines: str) -> None:
    for line in lines.splitlines():
        say(f"+{line}", "green")


def catch_edit() -> None:
    heading("4. Show that nobody edited the record")
    run("playhead verify")
    say("\nIn a copy of the log, rewrite every 4000 as 40.0.")
    shutil.copytree(".playhead", "edited")
    forge("edited/log.db", b"4000", b"40.0")
    run("playhead verify edited", status=1)
    claim(not read("verify", "edited")["intact"], "The log verifies. The edited copy does not.")


def refunds(recording: dict) -> list[float]:
    calls = [node for node in recording["nodes"] if node["name"] == "refund"]
    return [float(call["input"]["amount"]) for call in calls]


def open_payments() -> TextIO:
    """The agent's payments. They come through a FIFO, since a replay diverts writes to a file."""
    os.mkfifo("payments.txt")
    return open(os.open("payments.txt", os.O_RDONLY | os.O_NONBLOCK))


@contextlib.contextmanager
def stand_in() -> Iterator[None]:
    command = [sys.executable, HERE / "stand_in.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            os.environ.update(
                OPENAI_BASE_URL=server.stdout.readline().strip(),
                OPENAI_MODEL="stand-in",
                OPENAI_API_KEY="key-for-the-stand-in",
                no_proxy="127.0.0.1",
            )
            yield
        finally:
            server.terminate()


@contextlib.contextmanager
def scratch_folder() -> Iterator[None]:
    """Holds the agent, its log and the signing key, away from the user's own settings."""
    with tempfile.TemporaryDirectory(prefix="playhead-demo-") as folder, contextlib.chdir(folder):
        for name in [name for name in os.environ if name.startswith(("PLAYHEAD_", "PYTEST_"))]:
            del os.environ[name]
        os.environ.update(
            PATH=sysconfig.get_path("scripts") + os.pathsep + os.environ.get("PATH", ""),
            XDG_CONFIG_HOME=os.path.join(folder, "config"),
            PYTHONUNBUFFERED="1",
            PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",  # Other plugins only slow the demo down.
            PYTEST_ADDOPTS="-p playhead",
        )
        shutil.copy(HERE / "support_agent.py", folder)
        yield


if __name__ == "__main__":
    main()
