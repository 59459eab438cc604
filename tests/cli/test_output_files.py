"""No output option overwrites a file of another kind unasked."""

import os
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from playhead_exporter.log import is_bundle
from tests.support.programs import PYTHON, cli, write

GATE = "gate", "run.playhead", "--limit", "1", "--min-score", "0", "--min-coverage", "0"
WRITERS = {
    "bundle": ("export", "last", "-o"),
    "spans": ("export", "last", "--format", "otlp-proto", "-o"),
    "page": ("view", "-o"),
    "result": ("replay", "last", "--save"),
    "json": (*GATE, "--json-file"),
    "junit": (*GATE, "--junit"),
    "markdown": (*GATE, "--markdown"),
}


@pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)
def test_it_takes_force_unless_the_file_is_empty_or_of_the_same_kind(runs, writer):
    cli("export", "last", "-o", "run.playhead")
    write("app.py", "print('mine')\n")

    assert "--force" in cli(*writer, "app.py", status=2).stderr
    assert Path("app.py").read_text() == "print('mine')\n"

    cli(*writer, "app.py", "--force")
    assert b"mine" not in Path("app.py").read_bytes()[:20]
    cli(*writer, "app.py")
    cli(*writer, write("empty", ""))


def test_keys_logs_pages_and_other_outputs_are_other_kinds(runs, config):
    shutil.copytree(".playhead", "other-log")
    cli("export", "last", "-o", "run.playhead")
    cli("export", "last", "-o", "spans.json", "--format", "otlp-json")
    page = write("index.html", "<!doctype html><title>Mine</title>")
    others = [next(config.rglob("*.pem")), "other-log/log.db", page, write("a.json", '{"a": 1}')]
    for name, last in {"bundle": "spans.json", "spans": "run.playhead", "page": "shop.py"}.items():
        for file in map(Path, [*others, last]):
            before = file.read_bytes()
            assert "--force" in cli(*WRITERS[name], file, status=2).stderr
            assert file.read_bytes() == before


def test_the_log_that_is_read_is_spared_even_with_force(runs):
    cli("export", "last", "-o", ".playhead/log.db", "--force", status=2)
    cli("verify")


def test_standard_output_and_a_pipe_are_written_to(runs):
    with open(write("out", "earlier\n"), "ab") as out:
        export = [PYTHON, "-m", "playhead", "export", "last", "-o", "/dev/stdout"]
        subprocess.run(export, stdout=out, check=True)
    assert Path("out").read_bytes().startswith(b"earlier\nplayhead bundle v1\n")

    cli("export", "last", "-o", "run.playhead")
    os.mkfifo("pipe")
    drain = lambda: Path("got").write_bytes(Path("pipe").read_bytes())  # noqa: E731
    (reader := threading.Thread(target=drain, daemon=True)).start()
    cli("export", "run.playhead", "-o", "pipe")
    reader.join(30)
    assert is_bundle("got")
