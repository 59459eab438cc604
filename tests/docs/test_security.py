"""The examples on audits, keys, erasure and causal links."""

import json
import os
import stat
from pathlib import Path

import playhead
from tests.analysis.links.scripted import Chat, recorded, tool
from tests.docs.examples import examples
from tests.docs.shell import quick
from tests.support.programs import cli


@examples("docs/guides/audit.md", export="playhead export", audit="--key KEY")
def test_an_auditor_needs_only_a_bundle_and_a_key(
    export, audit, app, log, server, monkeypatch, tmp_path
):
    app.support("Refund order 7")
    _, key = export.run_in_shell()
    server.stop()
    Path(".playhead").rename("out of reach")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "auditor"))

    printed = audit.run_in_shell({"KEY": key.strip()})
    assert [each.splitlines()[-1] for each in printed] == ["Verified."] * 3


@examples("docs/reference/security.md", share="install -d")
def test_a_log_in_a_setgid_folder_is_readable_by_its_group(share, app):
    share.run_in_shell({"readers": os.getgid(), "/var/lib/agent/log": "shared"})
    playhead.init(log="shared")
    app.support("Hi")
    assert stat.filemode(os.stat("shared/log.db").st_mode) == "-rw-r-----"


@examples("docs/guides/audit.md", checkpoint="playhead checkpoint")
def test_a_checkpoint_kept_elsewhere_covers_the_log(checkpoint, recording):
    _, verified = checkpoint.run_in_shell({"/mnt/audit/": ""})
    assert ["ok", "checkpoint"] in [line.split()[:2] for line in verified.splitlines()]


@examples("docs/guides/erase.md", erase="--older-than")
def test_only_the_run_that_is_named_and_confirmed_is_erased(erase, recording):
    with playhead.run("support", tags={"user": 42}) as tagged:
        pass
    _, listed, *_ = erase.run_in_shell({"3f2a9c": recording.id[:6]}, stdin="y\n")
    assert tagged.id[:12] in listed
    statuses = {each["id"]: each["status"] for each in json.loads(quick("runs", "--json"))}
    assert statuses == {recording.id: "erased", tagged.id: "ok"}


@examples("docs/guides/erase.md", find="--text ann@shop.com")
def test_a_run_is_found_by_the_real_text_of_a_redacted_value(find):
    playhead.init(redact=["email"])
    tool("notify", "Sent.")(to="ann@shop.com")
    playhead.flush()
    find.run_in_shell()
    assert playhead.load("last").input["to"].startswith("redacted-email-")


@examples("docs/guides/audit.md", rotate="keys rotate")
def test_a_log_verifies_with_the_old_key_after_a_rotation(rotate, recording):
    old = quick("keys").strip()
    rotate.run_in_shell()
    assert quick("keys").strip() != old
    assert json.loads(quick("verify", "--key", old, "--json"))["holds"]


@examples("docs/guides/audit.md", keys="revoked playhead-")
def test_the_list_of_keys_is_read(keys, recording):
    keys.save("playhead.keys")
    assert json.loads(quick("verify", "--json"))["holds"]
    keys.save("playhead.keys", before="No key\n")
    assert "playhead.keys" in cli("verify", status=2).stderr


@examples("docs/reference/links.md", broken="$ playhead verify --links")
def test_a_result_that_was_changed_on_its_way_to_the_model_is_a_fault(broken, log):
    def program():
        chat = Chat()
        chat.asks("refund", {})
        tool("refund", {"refunded": 40})()
        chat.told('{"refunded": 49}')
        return chat.says()

    recorded(program)
    [printed] = broken.run_in_shell(status=1)
    assert "the tool returned [-40-], but the prompt has {+49+}" in printed


@playhead.retrieval(source="policies", version="v7")
def search(query):
    texts = ["Refunds take five days.", "Pets travel in the hold."]
    return [{"id": f"p{n}", "score": 0.9 / n, "text": text} for n, text in enumerate(texts, 1)]


@examples("docs/reference/links.md", provenance="--provenance")
def test_provenance_leads_from_the_output_to_a_tool_and_a_chunk(provenance, log):
    def program():
        chat = Chat(history=[{"role": "system", "content": search("refund")[0]["text"]}])
        tool("audit", "Written to the audit trail.")()
        Chat().says("An aside that nobody reads.")
        chat.asks("find", {"order": 7})
        chat.told(tool("find", "paid")(order=7))
        return chat.says("Yes.")

    recorded(program)
    [printed] = provenance.run_in_shell()
    assert printed.splitlines() == provenance.block.text.splitlines()[1:]
