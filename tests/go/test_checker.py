"""Playhead's checkpoints and proofs, put to the code of Go's checksum database."""

import json
import os
import shutil
import subprocess
from base64 import b64encode
from pathlib import Path

import pytest

from playhead_exporter.log import Log, write_bundle
from playhead_exporter.log.reader import checked_runs
from playhead_exporter.log.writer import Writer
from tests.exporter.log import consistency
from tests.exporter.log.forging import Parts
from tests.exporter.log.making import child_of, new_pem, run_id, whole_run

# Taken before each test gets a config folder of its own: Go finds its settings in the user's.
ENVIRONMENT = dict(os.environ)
GO = shutil.which("go")

pytestmark = pytest.mark.skipif(GO is None, reason="Go is not installed")


def build(program):
    # With an empty cache, most of the time would go to optimising the standard library.
    command = [GO, "build", "-buildvcs=false", "-gcflags=all=-N -l -dwarf=false", "-o", program]
    done = subprocess.run(
        command, cwd=Path(__file__).parent, env=ENVIRONMENT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def honest_claims(folder):
    """Every checkpoint of a growing log, every pair of them, and every entry of its bundles."""
    writer, log, notes = Writer(folder), Log.open(folder), {}
    key = writer.verifier_key
    runs = whole_run(1, 6), whole_run(2, 6), whole_run(3, 6, extra=child_of(2))
    for bodies in zip(*runs, strict=True):
        for body in bodies:
            writer.append([body])
            with checked_runs([(log, run_id(1))]) as (run,):
                size = run.checkpoint.size
                notes[size] = run.note
                yield {"key": key, "checkpoint": run.note}
                for old, earlier in notes.items():
                    proof = consistency.prove_consistency(old, size, run.subtrees)
                    yield {"key": key, "checkpoint": run.note, "earlier": earlier, "proof": proof}
    write_bundle(log, run_id(1), "alone.playhead")
    write_bundle(log, run_id(2), "linked.playhead", linked=[(log, run_id(3))])
    parent = Parts.read("linked.playhead")
    for parts in Parts.read("alone.playhead"), parent, *parent.linked:
        signed = {"key": parent.texts[0], "checkpoint": parts.texts[1]}
        for entry in parts.entries:
            yield signed | {"leaf": entry.leaf, "number": entry.number, "proof": entry.proof}


def flipped(data, offset):
    return data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1 :]


def altered(claim, stranger, forks):
    if "proof" not in claim:
        yield claim | {"key": stranger}
        note = claim["checkpoint"]
        # The last two digits of a signature hold spare bits, which Go's base64 ignores.
        for offset in range(len(note) - 3):
            other = "B" if note[offset] == "A" else "A"
            if offset % 7 == int(note.split()[1]) % 7:
                yield claim | {"checkpoint": note[:offset] + other + note[offset + 1 :]}
        return
    proof = claim["proof"]
    yield claim | {"proof": [*proof, bytes(32)]}
    for place, sibling in enumerate(proof):
        yield claim | {"proof": [*proof[:place], flipped(sibling, place), *proof[place + 1 :]]}
        yield claim | {"proof": [*proof[:place], *proof[place + 1 :]]}
    if "leaf" in claim:
        yield claim | {"number": claim["number"] ^ 1}
        yield from (claim | {"leaf": flipped(claim["leaf"], offset)} for offset in range(95))
    else:
        yield claim | {"earlier": forks[claim["earlier"]]}


def verdicts(program, claims):
    lines = (json.dumps(claim, default=lambda data: b64encode(data).decode()) for claim in claims)
    done = subprocess.run([program], input="\n".join(lines), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return list(zip(done.stdout.splitlines(), claims, strict=True))


def test_go_accepts_checkpoints_and_proofs_and_rejects_altered_ones(tmp_path):
    build(program := tmp_path / "checker")
    stranger = Writer(tmp_path / "other", new_pem()).verifier_key
    Writer(tmp_path / "log")
    shutil.copytree(tmp_path / "log", tmp_path / "rewritten")
    honest = list(honest_claims(tmp_path / "log"))
    # The key's holder writes the same log again, so each checkpoint has a validly signed rival.
    rivals = honest_claims(tmp_path / "rewritten")
    forks = {a["checkpoint"]: b["checkpoint"] for a, b in zip(honest, rivals, strict=True)}
    false = [each for claim in honest for each in altered(claim, stranger, forks)]

    assert len(honest) == 21 + 21 * 22 // 2 + 21
    assert [pair for pair in verdicts(program, honest) if pair[0] != "ok"] == []
    assert [pair for pair in verdicts(program, false) if not pair[0].startswith("rejected")] == []
