import json
from base64 import b64decode

import pytest

from playhead_exporter.log.format import merkle
from playhead_exporter.log.format.notes import Checkpoint, VerifierKey, open_note, unverified_text
from tests.exporter.log import consistency
from tests.exporter.log.making import SHARED

VECTORS = SHARED / "log-vectors"
pytestmark = pytest.mark.skipif(not VECTORS.is_dir(), reason="the published vectors are absent")


def load(name):
    text = (VECTORS / name).read_text(encoding="utf-8")
    return list(map(json.loads, text.splitlines())) if name.endswith("l") else json.loads(text)


def roots(leaves_hex):
    frontier = merkle.Frontier()
    yield frontier.root()
    for leaf in leaves_hex:
        frontier, _ = frontier.append(merkle.hash_leaf(bytes.fromhex(leaf)))
        yield frontier.root()


def decoded(hashes):
    return [b64decode(value or "") for value in hashes or ()]


def test_roots_are_those_of_rfc_6962():
    vectors = load("rfc6962-roots.json")
    assert [root.hex() for root in roots(vectors["leaves_hex"])] == vectors["roots_hex_by_size"]


def test_inclusion_cases_give_their_verdicts():
    cases = load("rfc6962-inclusion.jsonl")
    assert len(cases) == 98
    for case in cases:
        leaf, root = decoded([case["leafHash"], case["root"]])
        proof = decoded(case["proof"])
        holds = merkle.check_inclusion(case["leafIdx"], case["treeSize"], leaf, proof, root)
        assert holds != case["wantErr"], case["file"]


def test_consistency_cases_give_their_verdicts():
    cases = load("rfc6962-consistency.jsonl")
    assert len(cases) == 98
    for case in cases:
        old, new = decoded([case["root1"], case["root2"]])
        proof = decoded(case["proof"])
        holds = consistency.check_consistency(case["size1"], case["size2"], proof, old, new)
        assert holds != case["wantErr"], case["file"]


def test_published_notes_open_and_edited_ones_do_not():
    for case in load("signed-notes.json"):
        key = VerifierKey.parse(case["vkey"])
        assert str(key) == case["vkey"]
        assert open_note(case["note"], key) == case["note"].split("\n\n")[0] + "\n"
        with pytest.raises(ValueError, match="not valid"):
            open_note("x" + case["note"], key)


def test_tessera_checkpoints_sign_the_roots_of_their_leaves():
    vectors = load("tessera-checkpoints.json")
    key = VerifierKey.parse(vectors["vkey"])
    opened = [Checkpoint.parse(open_note(note, key)) for note in vectors["checkpoints"]]
    assert [(one.size, one.root) for one in opened] == list(enumerate(roots(vectors["leaves_hex"])))


def test_a_rekor_proof_leads_to_its_checkpoint():
    vector = load("rekor-v2-inclusion.json")
    proof = vector["inclusionProof"]
    checkpoint = Checkpoint.parse(unverified_text(proof["checkpoint"]["envelope"]))
    leaf = merkle.hash_leaf(b64decode(vector["canonicalizedBody"]))
    path = decoded(proof["hashes"])
    assert merkle.check_inclusion(645, checkpoint.size, leaf, path, checkpoint.root)
