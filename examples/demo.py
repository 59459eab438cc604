"""Records a support agent's mistake, replays it, tests a fix, and catches an edit to the log.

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


def main() -> None:
    with scratch_folder():
        recording = record_real_model() if os.environ.get("OPENAI_BASE_URL") else record_stand_in()
        reproduce(recording)
        if any(amount > PRICE for amount in refunds(recording)):
            try_guardrail()
        else:
            heading("3. Test a fix against the model's recorded decisions")
            say("Skipped: this run has no mistake to fix. Unset OPENAI_BASE_URL to see one.")
        catch_edit()
    say("\nEvery claim above was checked. Start your own from examples/support_agent.py.", "bold")


def record_stand_in() -> dict:
    heading("1. Record an agent that goes wrong once")
    say("The model is a stand-in, scripted to slip once. OPENAI_BASE_URL selects a real one.")
    with stand_in():
        recording = record()
        claim(refunds(recording) == [4000], f"The agent refunded 4000 EUR for a {PRICE} EUR lamp.")
        run(AGENT)
        claim(payments()[-1] == "A-1042 40 EUR", "Running it again does not bring the bug back.")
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


def reproduce(recording: dict) -> None:
    del os.environ["OPENAI_API_KEY"]
    paid = payments()
    run("playhead replay last --save replayed.json")
    digest = read("show", "replayed.json")["digest"]
    claim(digest and digest == recording["digest"], "The same run again: the digests are equal.")
    claim(payments() == paid, "No money moved.")


def try_guardrail() -> None:
    heading("3. Test a fix against the model's recorded decisions")
    agent, paid = Path("support_agent.py"), payments()
    agent.write_text(agent.read_text().replace(REFUND, REFUND + GUARDRAIL))
    say(f" {REFUND.rstrip()}")
    for line in GUARDRAIL.splitlines():
        say(f"+{line}", "green")

    say("\nRun the new tool for real. A strict replay says what that changes.")
    run("playhead replay last --live tool:refund", status=1)
    say("\nNow keep the model's replies as they were. Its last one is stale, and marked so.")
    run("playhead replay last --live tool:refund --match order --save fixed.json")
    calls = read("show", "fixed.json", "tool:refund")["nodes"]
    too_much = [call for call in calls if call["input"]["amount"] > PRICE]
    claim(
        all(call["source"] == "live" and "refused" in call["output"] for call in too_much)
        and all(float(line.split()[1]) <= PRICE for line in payments()[len(paid) :]),
        f"The model asked for {too_much[0]['input']['amount']} EUR again. The guardrail refused.",
    )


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


def payments() -> list[str]:
    file = Path("payments.txt")
    return file.read_text().splitlines() if file.exists() else []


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
        for name in [name for name in os.environ if name.startswith("PLAYHEAD_")]:
            del os.environ[name]
        os.environ.update(
            PATH=sysconfig.get_path("scripts") + os.pathsep + os.environ.get("PATH", ""),
            XDG_CONFIG_HOME=os.path.join(folder, "config"),
            PYTHONUNBUFFERED="1",
        )
        shutil.copy(HERE / "support_agent.py", folder)
        yield


if __name__ == "__main__":
    main()
