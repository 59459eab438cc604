"""Writes sample bundles of a service's session into a new folder. Run it as `write.py` is run."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.compatibility.write import cli, sample_key

SERVICE = """
import os, playhead

playhead.init(per_request=True)
import flask

app = flask.Flask(os.environ.get("DESK_NAME", "desk"))  # So that there is a start-up to store.


@playhead.llm
def model(message):
    return f"You said: {message}"


@app.post("/chat")
def chat():
    playhead.tag(user="ann", session="81")
    return {"answer": model(flask.request.json["message"])}


for message in ("Hello", "I am ann@example.com"):
    app.test_client().post("/chat", json={"message": message}).close()
"""

if __name__ == "__main__":
    (target := Path(sys.argv[1]).resolve()).mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.update(HOME=scratch, XDG_CONFIG_HOME=scratch, LANGUAGE="C")
        os.environ.update(PLAYHEAD_SIGNING_KEY=sample_key(1))
        subprocess.run([sys.executable, "-c", SERVICE], check=True)
        (target / "key.pub").write_bytes(cli("keys"))
        export = "export", "--session", "81", "-o"
        cli(*export, target / "session.playhead")
        cli(*export, target / "session-derived.playhead", "--redact", "email")
        del os.environ["PLAYHEAD_SIGNING_KEY"]
        cli(*export, target / "session-without-list.playhead")
