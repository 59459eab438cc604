"""Writes a sample log and bundle into a new folder, with whichever Playhead is on PYTHONPATH.

    git archive REV | tar -x -C /tmp/release
    PYTHONPATH=/tmp/release/sdk:/tmp/release/exporter:/tmp/release/semconv:. \\
        python tests/compatibility/write.py tests/compatibility/NAME

A committed folder is never written again. A new format gets a new one.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
from hashlib import sha256
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import playhead
from tests.support.server import Reply, Server, chat, chat_event, event_stream

INHERITED = '{"user":["ann",42],"session":"redacted-field-abcdefghijklmn"}'


def sample_key(number):
    """Anyone can derive these keys, so that a test can append to the logs. Never trust them."""
    private = Ed25519PrivateKey.from_private_bytes(sha256(b"sample key %d" % number).digest())
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return private.private_bytes(*form, serialization.NoEncryption()).decode()


def answer(request):
    if not request.json.get("stream"):
        return Reply(chat("Yes, within 30 days."))
    events = chat_event("Yes, "), chat_event("it may."), chat_event(finish_reason="stop")
    return event_stream([*events, b"data: [DONE]\n\n"])


def cli(*arguments):
    command = [sys.executable, "-m", "playhead", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def record(call, **variables):
    code = f"import playhead, returns_desk; playhead.init(); returns_desk.{call}"
    subprocess.run([sys.executable, "-c", code], env=os.environ | variables)
    return json.loads(cli("show", "last", "--json"))["id"]


def write(folder):
    runs = {
        "plain": record("desk(7)"),
        "error": record("desk(-1)"),
        "incomplete": record("desk(8)", DESK_DIES="1"),
    }
    if hasattr(playhead, "note"):  # The first release has no notes, erasure or rotation.
        runs["erased"] = record("desk(9)")
        (folder / "checkpoint.txt").write_bytes(cli("checkpoint"))
        Path("next.pem").write_text(sample_key(2))
        cli("keys", "rotate", "--to", "next.pem")
        os.environ["PLAYHEAD_SIGNING_KEY"] = sample_key(2)
        cli("erase", runs["erased"], "--yes")
        runs["remarks"] = record("checked_desk(10)")
    runs["effects"] = record("filing_desk(12)")
    if hasattr(playhead.Recording, "unsupported"):  # From version 2 of a recording.
        runs["children"] = record("shipping_desk(13)")
        cli("export", runs["children"], "-o", folder / "children.playhead")
        derived = folder / "children-derived.playhead"
        cli("export", runs["children"], "-o", derived, "--redact", "iban")
        key = os.environ.pop("PLAYHEAD_SIGNING_KEY")
        cli("export", runs["children"], "-o", folder / "children-without-list.playhead")
        os.environ["PLAYHEAD_SIGNING_KEY"] = key
    if hasattr(playhead, "tag"):  # From version 2 of the database.
        record("desk(15)", PLAYHEAD_PARENT=f"{runs['plain']}  {INHERITED}")
        runs["tagged"] = json.loads(cli("runs", "--json"))[0]["id"]  # `last` skips a linked run.
    runs["stream"] = record("desk(11, stream=True)")
    cli("export", runs["stream"], "-o", folder / "stream.playhead")
    report = json.loads(cli("verify", "--json"))
    (folder / "key.pub").write_text(report["signers"][0] + "\n")
    (folder / "log.db.gz").write_bytes(
        gzip.compress(Path(".playhead/log.db").read_bytes(), mtime=0)
    )
    listed = {run["id"]: run for run in json.loads(cli("runs", "--json"))}
    expected = {"entries": report["entries"], "runs": {}}
    labels = {run_id: label for label, run_id in runs.items()}
    runs = {labels.get(run_id, "linked"): run_id for run_id in reversed(listed)}
    for label, run_id in runs.items():
        run = {key: listed[run_id][key] for key in ("id", "name", "status", "digest")}
        shown = [] if label == "erased" else json.loads(cli("show", run_id, "--json"))["nodes"]
        keys = "selector", "input", "output", "error"
        run["nodes"] = [{key: node[key] for key in keys} for node in shown]
        expected["runs"][label] = run
    if hasattr(playhead.Recording, "origin"):  # A journal that no one has recovered yet.
        code = "import os, playhead; playhead.init(); playhead.tool(abs)(-14); os._exit(0)"
        subprocess.run([sys.executable, "-c", code], check=True)
        shutil.copy(".playhead/playhead-0.journal", folder)
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    (target := Path(sys.argv[1]).resolve()).mkdir()
    with tempfile.TemporaryDirectory() as scratch, Server() as server:
        shutil.copy(Path(__file__).with_name("returns_desk.py"), scratch)
        os.chdir(scratch)
        server.respond = answer
        os.environ.update(
            DESK_MODEL=server.url, XDG_CONFIG_HOME=scratch, PLAYHEAD_SIGNING_KEY=sample_key(1)
        )
        write(target)
