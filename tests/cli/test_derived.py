"""Derived recordings, which `keep` and `export --redact` make. All personal data is made up."""

import gzip
import json
import os
import shutil
from pathlib import Path

import pytest

import playhead
from playhead_exporter import otlp
from playhead_exporter.log import is_bundle
from playhead_exporter.log.writer import Writer
from tests.cli.test_keep import CMD, keep, receive, record, refusal
from tests.exporter.log.forging import unpacked
from tests.exporter.log.independent_verifier import verify_bundle
from tests.pytest_plugin.project import enter_fresh_clone, enter_project, files_in, plain_pytest
from tests.support.commands import command
from tests.support.programs import PYTHON, cli, cli_json, write
from tests.support.server import Reply, chat_event, event_stream
from tests.support.traces import span, span_file

ANN, CARD = "ann.lee@example.org", "4111 1111 1111 1111"
KEPT = "tests/recordings/bug.playhead"

EVERYWHERE = """
    import contextlib, gzip, multiprocessing, os, subprocess, sys, urllib.request
    from pathlib import Path

    import httpx, openai, playhead

    def address(place):
        return f"{place}@" + "example.org"

    @playhead.tool
    def lookup(who):
        print("looking up", address("printed"))
        Path("made.txt").write_text(address("written"))
        return {"email": address("output"), "card": "4111 1111" + " 1111 1111", address("key"): 1}

    @playhead.tool
    def pieces():
        yield from ["to genera", "tor@exam", "ple.org now"]

    @playhead.tool
    def fail():
        raise ValueError(f"no {address('error')}")

    @playhead.tool
    def change(order):
        order["to"] = address("changed")

    @playhead.agent
    def job(who):
        return lookup(who)["email"]

    if __name__ == "__main__":
        url = os.environ["DESK_URL"]
        found = lookup(sys.argv[1])
        playhead.note("who", [found["email"], os.environ["OWNER"], input(), address("code")])
        print(found["card"], "".join(pieces()), Path("made.txt").read_text())
        print(Path("ignored/people.csv").read_text(), os.listdir("ignored"))
        with contextlib.suppress(ValueError):
            fail()
        change(order := {})
        client = openai.OpenAI(base_url=url + "/v1", api_key="none")
        messages = [{"role": "user", "content": f"Write to {order['to']}"}]
        stream = client.chat.completions.create(model="m", messages=messages, stream=True)
        print("".join(each.choices[0].delta.content or "" for each in stream))
        print(httpx.get(f"{url}/u/{address('path')}", params={"to": found["email"]}).text)
        print(gzip.decompress(urllib.request.urlopen(url).read()).decode())
        print(subprocess.check_output(["cat"], input=address("child"), text=True))
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(job, [address("linked")]))
"""


@pytest.fixture(autouse=True)
def project(config):
    enter_project()


def stored(path=KEPT):
    return bytes(unpacked(path)) if is_bundle(path) else Path(path).read_bytes()


def become(name, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", os.path.abspath(f"../{name}"))


def respond(request):
    if request.method == "POST":
        return event_stream(map(chat_event, ["Ask strea", "med@exam", "ple.org", " today"]))
    headers = {"Content-Encoding": "gzip", "X-Owner": "header@example.org"}
    return Reply(gzip.compress(b"zipped@example.org"), headers=headers)


def test_no_part_keeps_personal_data_and_a_clone_passes_the_test(server, monkeypatch):
    server.respond = respond
    write("desk.py", EVERYWHERE), write(".gitignore", "ignored/\nmade.txt\n__pycache__/\n")
    write("ignored/people.csv", "read@example.org\n"), write("ignored/named@example.org", "")
    env = {"DESK_URL": server.url, "OWNER": "variable@example.org"}
    cli("record", "--", PYTHON, "desk.py", ANN, env=env, stdin="typed@example.org\n")
    server.stop()
    os.remove("ignored/named@example.org")
    source = playhead.load("last")

    kept = cli_json("keep", "last", "bug")

    derived = playhead.load(KEPT)
    assert (kept["warnings"], kept["derived_from"]) == ([], source.id)
    assert kept["replaced"].keys() == {"card", "email"}
    assert [run.derived_from for run in derived.linked] == [source.linked[0].id]
    assert derived.linked[0].link == derived.id != source.id
    bodies = [node.body for node in derived.nodes]
    unzipped = [gzip.decompress(body) for body in bodies if body.startswith(b"\x1f\x8b")]
    others = [Path(each).read_bytes() for each in kept["written"]]
    for data in [stored(), *unzipped, *others]:
        assert not any(text in data for text in (b"ple.org", b"@exam", b"%40exam", b"1111 1111"))
    assert plain_pytest().outcomes == {"test_bug": ""}
    enter_fresh_clone(monkeypatch)
    assert plain_pytest().outcomes == {"test_bug": ""}
    gate = cli_json("gate", "tests/recordings", "--limit", "1", "--min-score", "0", "--no-fork")
    assert [row["status"] for row in gate["recordings"]] == ["holds"]


def test_it_never_passes_for_a_run_that_happened():
    source = record(f"with playhead.run('job', tags={{'user': {ANN!r}}}): shop.refund(1)")
    command("export", "last", "-o", "block.playhead", "--redact", "email")
    assert ANN.encode() not in stored("block.playhead")
    source = record(f"shop.support({ANN!r})")

    assert "email (1)" in command("keep", "last", "bug")[1]

    derived = playhead.load(KEPT)
    assert (derived.origin, derived.derived_from, derived.trusted) == ("derived", source.id, True)
    assert derived.digest not in (None, source.digest)
    stated = derived.root.attributes
    assert source.digest.encode() not in stored(KEPT)  # It would confirm a guess at the address.
    assert (
        stated["playhead.run.source_signer"]
        == source.signer
        == verify_bundle(Path(KEPT).read_bytes())[0]
    )
    for words in ("show", KEPT), ("runs", KEPT), ("verify", KEPT), ("replay", KEPT):
        done = cli(*words)
        assert "derived" in done.stdout + done.stderr, words
    assert cli_json("replay", KEPT)["proven"]
    assert cli_json("gate", KEPT, "--min-score", "0")["recordings"][0]["scenarios"]
    report = cli_json("verify", KEPT)
    assert (report["holds"], report["derived"]) == (True, True)
    assert source.id in " ".join(report["not_proven"])
    assert source.id not in " ".join(report["proven"])


def test_a_run_without_personal_data_and_one_kept_as_is_stay_the_original():
    clean = record()
    assert keep("last", "clean")["id"] == clean.id
    source = record(f"shop.support({ANN!r})")

    kept = keep("last", "bug", "--as-is")

    assert (kept["id"], kept["derived_from"]) == (source.id, None)
    assert ANN.encode() in stored()
    assert "Leave one" in refusal("last", "other", "--as-is", "--redact", "email")


def test_code_that_parses_a_value_is_refused_with_the_remedy():
    more = f"""
    @playhead.tool
    def card():
        return {CARD!r}

    @playhead.agent
    def pay():
        return refund(int(card()[-4:]))
    """
    record("shop.pay()", more)

    message = refusal("last", "bug")

    assert "does not replay with pseudonyms" in message
    assert "--as-is" in message
    keep("last", "bug", "--as-is")


def test_code_that_has_changed_since_is_kept_with_a_warning():
    record(f"shop.support({ANN!r})")
    write("shop.py", Path("shop.py").read_text().replace("refund(amount)\n", "refund(0)\n"))

    (warning,) = keep("last", "bug")["warnings"]

    assert "The test fails here" in warning
    assert ANN not in warning


def test_the_command_that_is_given_gets_the_same_pseudonym():
    write("main.py", "import shop, sys\nshop.support(sys.argv[1])")
    record(f"shop.support({ANN!r})")

    assert not keep("last", "bug", "--", "python", "main.py", ANN)["warnings"]

    assert playhead.load(KEPT).input["amount"] in Path("pyproject.toml").read_text()
    assert not any(data and ANN.encode() in data for data in files_in().values())


def test_further_rules_come_from_the_flag_and_the_settings():
    record("shop.support({'name': 'Ann Lee', 'staff': 'EMP-17'})")
    write("pyproject.toml", "[tool.playhead]\nredact = ['field:name']\n")

    kept = keep("last", "bug", "--redact", r"pattern:EMP-\d+")

    assert (kept["replaced"], kept["warnings"]) == ({"field": 1, "pattern": 1}, [])
    assert b"Ann Lee" not in stored()
    assert b"EMP-17" not in stored()


def test_a_value_that_a_later_field_gives_away_goes_from_earlier_text():
    record(
        "with playhead.run('job'): shop.refund('id 4155550132'), shop.refund({'tel': '4155550132'})"
    )
    command("export", "last", "-o", "run.playhead", "--redact", "phone")
    assert b"4155550132" not in stored("run.playhead")


def test_personal_data_in_a_spans_resource_is_not_staged():
    record()
    command("export", "last", "-o", "../run.json", "--format", "otlp-json")
    spans = list(otlp.read_spans("../run.json"))
    spans[0].resource["owner"] = ANN
    Writer("../log").append(list(map(otlp.encode_data, spans)))

    assert keep("last", "bug", "--log", "../log")["replaced"] == {"email": 1}
    assert ANN.encode() not in stored()


def test_pseudonyms_under_another_key_stay_beside_the_new_ones(monkeypatch):
    record(f"shop.support([{ANN!r}, {CARD!r}])", redact=["email"])
    become("me", monkeypatch)

    assert keep("last", "bug", "--trust")["replaced"] == {"card": 1}

    replayed = cli_json("replay", KEPT)
    assert (replayed["holds"], replayed["changes"]) == (True, [])


def test_someone_elses_run_is_not_laundered(monkeypatch):
    source = record(f"shop.support({ANN!r})")
    become("me", monkeypatch)

    command("export", "last", "-o", "../once.playhead", "--redact", "email")
    command("export", "../once.playhead", "-o", "../twice.playhead", "--redact", "card")

    for file in "../once.playhead", "../twice.playhead":
        assert playhead.load(file).signer != source.signer
        assert cli_json("verify", file)["holds"]
        assert source.signer in cli("replay", file, status=2).stderr
        assert "--trust" in refusal(file, "bug")
    keep("last", "named", *CMD)
    assert not playhead.load("tests/recordings/named.playhead").trusted

    keep("last", "bug", "--trust")
    become("colleague", monkeypatch)
    assert playhead.load(KEPT).trusted
    keys = Path("playhead.keys")
    keys.write_text(keys.read_text().replace(source.signer, f"revoked {source.signer}"))
    assert not playhead.load(KEPT).trusted
    assert "revokes" in refusal("last", "again", "--trust", *CMD)


def test_a_received_run_and_a_span_file_never_come_to_run_a_command():
    record(f"shop.support({ANN!r})")
    command("export", "last", "-o", "../run.json", "--format", "otlp-json")
    receive("../run.json", "../collected")

    for source in ("../run.json",), ("last", "--log", "../collected"):
        command("export", *source, "-o", "../run.playhead", "--redact", "email")
        assert not playhead.load("../run.playhead").trusted
        assert "no key saw happen" in refusal("../run.playhead", "bug", "--trust")
        assert "needs a command" in refusal(*source, "bug", "--trust")

    keep("../run.json", "bug", *CMD)
    assert not is_bundle(KEPT)
    assert ANN.encode() not in stored()


@pytest.mark.parametrize("format", ["bundle", "otlp-json", "otlp-proto"])
def test_export_replaces_what_its_rules_find_and_no_more(format):
    source = record(f"shop.support([{ANN!r}, {CARD!r}])")

    _, said = command(
        "export", "last", "-o", "out", "--format", format, "--redact", "card", "--json"
    )

    assert json.loads(said)["replaced"] == {"card": 1}
    assert (ANN.encode() in stored("out"), CARD.encode() in stored("out")) == (True, False)
    derived = playhead.load("out")  # A span file is read only if it gives its digest.
    assert (derived.origin, derived.derived_from) == ("derived", source.id)
    assert derived.digest


def test_the_trace_of_other_instrumentation_is_redacted_too():
    file = span_file([span(1, {"input.value": f"I am {ANN}", "user.email": ANN})])

    command("export", file, "-o", "out.json", "--format", "otlp-json", "--redact", "email")

    assert ANN.encode() not in stored("out.json")
    assert playhead.load("out.json").foreign


def test_a_run_that_broke_off_is_derived_and_kept(config):
    dies = "playhead.tool(name='dies')(lambda to: (playhead.flush(), os._exit(1)))"
    write("app.py", f"import os, playhead\n{dies}({ANN!r})")
    cli("record", "--", PYTHON, "app.py", status=1)
    shutil.rmtree(config)

    (warning,) = keep("last", "bug", "--trust")["warnings"]

    assert warning.startswith("playhead.keys now lists")
    assert playhead.load(KEPT).status == "incomplete"
    assert plain_pytest().outcomes == {"test_bug": ""}
