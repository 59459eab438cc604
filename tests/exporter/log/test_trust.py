import pytest

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import is_trusted
from playhead_exporter.log.format.notes import VerifierKey
from playhead_exporter.log.trust import project_trust
from playhead_exporter.log.writer import Writer
from tests.exporter.log.making import new_pem

ALICE = str(VerifierKey("alice", bytes(range(32))))


def trusted_keys(start):
    trust = project_trust(start)
    return {str(key) for key in trust.listed if trust.accepts((key,))}


def test_the_users_own_keys_are_trusted(folder, tmp_path, monkeypatch):
    automatic = Writer(folder).verifier_key
    monkeypatch.setenv("PLAYHEAD_SIGNING_KEY", new_pem())
    explicit = Writer(tmp_path / "other").verifier_key
    assert trusted_keys(tmp_path) == {automatic, explicit}
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "elsewhere"))
    assert trusted_keys(tmp_path) == {explicit}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_the_nearest_keys_file_counts_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "playhead.keys").write_text(str(VerifierKey("far", bytes(32))))
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/playhead.keys").write_bytes(f"# team\r\n\r\n{ALICE} # é\r\n".encode(encoding))
    assert trusted_keys(tmp_path / "a/b") == {ALICE}


def test_trust_goes_by_material_not_by_name(tmp_path):
    (tmp_path / "playhead.keys").write_text(ALICE)
    assert is_trusted(str(VerifierKey("renamed", bytes(range(32)))), tmp_path)
    assert not is_trusted(str(VerifierKey("alice", bytes(32))), tmp_path)
    assert not is_trusted("alice", tmp_path)


def test_revocation_overrides_a_listing_and_the_users_own_key(folder, tmp_path):
    own = VerifierKey.parse(Writer(folder).verifier_key)
    lines = [f"revoked {ALICE}", ALICE, f"revoked {VerifierKey('renamed', own.material)}"]
    (tmp_path / "playhead.keys").write_text("\n".join(lines))
    assert trusted_keys(tmp_path) == set()


@pytest.mark.parametrize("line", ["revoke " + ALICE, ALICE[:-4], ALICE.replace("alice", "bob")])
def test_a_bad_line_is_an_error_with_its_number(tmp_path, line):
    (tmp_path / "playhead.keys").write_text(f"# team\n{line}\n")
    with pytest.raises(PlayheadError, match=r"playhead\.keys, line 2"):
        trusted_keys(tmp_path)
