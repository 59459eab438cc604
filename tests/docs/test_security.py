"""The examples of security.md and format.md."""

import json
import os
import stat
from pathlib import Path

import playhead
from tests.docs.examples import examples
from tests.docs.shell import quick
from tests.support.programs import cli


@examples("docs/security.md", audit="--key KEY")
def test_an_auditor_needs_only_a_bundle_and_a_key(audit, app, log, server, monkeypatch, tmp_path):
    app.support("Refund order 7")
    quick("export", "last", "-o", "run.playhead")
    key = quick("keys").strip()
    server.stop()
    Path(".playhead").rename("out of reach")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "auditor"))

    printed = audit.run_in_shell({"KEY": key})
    assert [each.splitlines()[-1] for each in printed] == ["Verified."] * 3


@examples("docs/security.md", share="install -d")
def test_a_log_in_a_setgid_folder_is_readable_by_its_group(share, app):
    share.run_in_shell({"readers": os.getgid(), "/var/lib/agent/log": "shared"})
    playhead.init(log="shared")
    app.support("Hi")
    assert stat.filemode(os.stat("shared/log.db").st_mode) == "-rw-r-----"


@examples("docs/security.md", checkpoint="playhead checkpoint")
def test_a_checkpoint_kept_elsewhere_covers_the_log(checkpoint, recording):
    _, verified = checkpoint.run_in_shell({"/mnt/audit/": ""})
    assert ["ok", "checkpoint"] in [line.split()[:2] for line in verified.splitlines()]


@examples("docs/security.md", erase="playhead erase")
def test_only_the_run_that_is_named_and_confirmed_is_erased(erase, recording):
    with playhead.run("support", tags={"customer": 42}) as tagged:
        pass
    _, listed, _ = erase.run_in_shell({"3f2a9c": recording.id[:6]}, stdin="y\n")
    assert tagged.id[:12] in listed
    statuses = {each["id"]: each["status"] for each in json.loads(quick("runs", "--json"))}
    assert statuses == {recording.id: "erased", tagged.id: "ok"}


@examples("docs/format.md", keys="revoked playhead-")
def test_the_list_of_keys_is_read(keys, recording):
    keys.save("playhead.keys")
    assert json.loads(quick("verify", "--json"))["holds"]
    keys.save("playhead.keys", before="No key\n")
    assert "playhead.keys" in cli("verify", status=2).stderr
