"""`playhead keep`: what it writes, and what it refuses. tests/pytest_plugin/ runs what it wrote."""

import ast
import json
import os
import tomllib
from pathlib import Path

import pytest

import playhead
from playhead.keep import files
from playhead.runtime.kept_recordings import options_for
from playhead_exporter import otlp
from playhead_exporter.log.writer import Writer
from tests.pytest_plugin.project import SHOP, enter_project, files_in, own_imports, stop_recording
from tests.support.commands import command
from tests.support.programs import write

CMD = ("--", "python", "shop.py")


def record(call="shop.support(40)", more="", **settings):
    write("shop.py", SHOP + more)
    with own_imports():
        playhead.init(**settings)
        exec(f"import shop\n{call}", {"playhead": playhead})
        stop_recording()
    return playhead.load("last")


def keep(*arguments):
    status, output = command("keep", "--json", *arguments)
    assert status == 0
    return json.loads(output)


def refusal(*arguments):
    """Return the error message of a refused `keep`, after checking that nothing changed."""
    before = files_in()
    with pytest.raises(playhead.PlayheadError) as raised:
        keep(*arguments)
    assert files_in() == before
    return str(raised.value)


@pytest.fixture(autouse=True)
def project(config):
    enter_project()


@pytest.fixture
def foreign_bundle(monkeypatch):
    signer = record().signer
    command("export", "last", "-o", "../theirs.playhead")
    monkeypatch.setenv("XDG_CONFIG_HOME", os.path.abspath("../me"))
    return "../theirs.playhead", signer


def test_it_writes_a_bundle_a_short_test_and_the_users_own_key_once():
    run = record()

    status, said = command("keep", "last", "refund-bug")

    assert status == 0
    assert "pytest tests/test_refund_bug.py" in said
    assert "warning" not in said
    assert playhead.load("tests/recordings/refund-bug.playhead").digest == run.digest
    test = Path("tests/test_refund_bug.py").read_text()
    assert len(test.splitlines()) < 16
    assert '#     @pytest.mark.playhead("refund-bug", live="tool:refund", match="order")' in test
    assert not Path("pyproject.toml").exists()
    assert "playhead.keys" not in keep("last", "second")["written"]
    assert Path("playhead.keys").read_text().count(run.signer) == 1


def test_it_overwrites_only_when_asked():
    record()
    keep("last", "refund", *CMD)
    newer = record("shop.support(41)")

    assert "--force" in refusal("last", "refund")
    os.remove("tests/test_refund.py"), os.remove("tests/recordings/refund.playhead")
    assert "command for refund" in refusal("last", "refund", "--", "python", "other.py")

    keep("last", "refund", "--force")
    assert playhead.load("tests/recordings/refund.playhead").id == newer.id
    assert options_for("tests/recordings/refund.playhead").command == ()


def test_someone_elses_key_is_listed_only_with_trust(foreign_bundle):
    bundle, signer = foreign_bundle
    assert "--trust" in refusal(bundle, "theirs")

    assert "playhead.keys" not in keep(bundle, "named", *CMD)["written"]
    assert not playhead.load("tests/recordings/named.playhead").trusted

    keep(bundle, "theirs", "--trust")
    assert signer in Path("playhead.keys").read_text()
    assert playhead.load("tests/recordings/theirs.playhead").trusted


def test_a_revoked_key_is_never_listed(foreign_bundle):
    bundle, signer = foreign_bundle
    write("playhead.keys", f"revoked {signer}\n")

    assert "revokes" in refusal(bundle, "theirs", "--trust", *CMD)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_keys_file_keeps_its_text_and_encoding(foreign_bundle, encoding):
    bundle, signer = foreign_bundle
    Path("playhead.keys").write_bytes("# Ours\r\n# é".encode(encoding))

    keep(bundle, "theirs", "--trust")

    assert Path("playhead.keys").read_bytes() == f"# Ours\r\n# é\r\n{signer}\r\n".encode(encoding)


def test_a_span_file_and_a_received_run_need_a_command():
    record()
    command("export", "last", "-o", "../run.json", "--format", "otlp-json")
    receive("../run.json", "../collected")

    assert "span file" in refusal("../run.json", "spans", "--trust")
    assert "received" in refusal("last", "received", "--log", "../collected", "--trust")

    assert "unsigned" in keep("../run.json", "spans", *CMD)["warnings"][0]
    keep("last", "received", "--log", "../collected", *CMD)
    assert not playhead.load("tests/recordings/received.playhead").trusted


def receive(file, log):
    Writer(log).append(list(map(otlp.encode_data, otlp.read_spans(file))), origin="received")


@pytest.mark.parametrize(
    ("call", "more", "cause"),
    [
        ("with playhead.run('job'): shop.refund(1)", "", "is a run() block"),
        (
            "shop.Desk().ask()",
            "class Desk:\n        @playhead.agent\n        def ask(self): ...",
            "self",
        ),
        ("shop.ask(1)", "@playhead.agent(exclude=['db'])\n    def ask(db): ...", "argument db"),
        ("shop.ask(object())", "@playhead.agent\n    def ask(db): ...", "argument db"),
        ("shop.ask()", "ask = playhead.agent(lambda: 1)", "cannot be imported"),
        ("", "support(1)", "outside of"),
    ],
)
def test_a_run_with_nothing_to_call_is_refused_with_the_remedy(call, more, cause):
    record(call, f"\n    {more}\n")

    message = refusal("last", "it")

    assert cause in message
    assert "-- python app.py" in message


@pytest.mark.parametrize(
    "before",
    [
        '# Top\n[project]\nname   =   "shop"  # why\n\n# About ruff\n[tool.ruff]\nfix = true',
        "[tool.playhead]\r\nbuild_id = 'x'  # why\r\n\r\n[other]\r\n",
        "[tool.playhead.recordings.'v1.2']  # why\nmatch = 'order'\n\n[other]\n",
        "[tool.playhead]\nrecordings = { other = { match = 'order' } }  # why\n",
        "[tool]\nplayhead.build_id = 'x'  # why\n",
    ],
)
def test_the_command_goes_into_pyproject_which_keeps_its_comments_and_layout(before):
    record()
    Path("pyproject.toml").write_bytes(before.encode())

    keep("last", "v1.2", *CMD, 'say "é"\n', "")

    after = Path("pyproject.toml").read_bytes().decode()
    table = tomllib.loads(after)["tool"]["playhead"]["recordings"]["v1.2"]
    assert table["command"] == ["python", "shop.py", 'say "é"\n', ""]
    assert "# why" in after
    lines = iter(after.splitlines())
    assert all(line in lines for line in before.splitlines() if "{" not in line)
    assert ("\r\n" in before) == (after.count("\r\n") == after.count("\n"))


def test_a_credential_in_the_command_is_not_stored():
    record()
    secret = "sk-" + "aB3x" * 12

    kept = keep("last", "it", *CMD, f"--api-key={secret}")

    assert secret not in Path("pyproject.toml").read_text()
    assert "credential" in kept["warnings"][0]


def test_only_variables_that_shaped_a_model_call_are_stored(server, monkeypatch):
    stored = {"MY_MODEL": "small", "MY_BASE_URL": f"{server.url}/gateway/v1"}
    others = {"OTHER_MODEL": "large", "PASSWORD": "small", "ODD_ENDPOINT": "http://["}
    others["KEYED_BASE_URL"] = stored["MY_BASE_URL"].replace("//", "//me:secret@")
    for name, value in (stored | others).items():
        monkeypatch.setenv(name, value)
    url, body = f"{stored['MY_BASE_URL']}/chat/completions", {"model": "small", "messages": []}
    record(f"import httpx; httpx.post({url!r}, json={body})")

    assert options_for(keep("last", "it", *CMD)["recording"]).env == stored


def test_it_warns_of_personal_data_that_is_left_and_of_files_that_git_ignores():
    record("shop.support('someone@example.com')")
    (warning,) = keep("last", "plain", "--as-is")["warnings"]
    assert "personal data: email" in warning
    assert "someone@" not in warning

    record("shop.support('someone@example.com')", redact=["email"])
    write(".gitignore", "*.playhead")
    (warning,) = keep("last", "redacted")["warnings"]
    assert warning.startswith("git ignores tests/recordings/redacted.playhead")


@pytest.mark.parametrize("nth", range(4))
def test_nothing_changes_if_any_write_fails(monkeypatch, nth):
    record()
    write("pyproject.toml", "# Mine\n"), write("playhead.keys", "# Mine\n")
    replacing, count = files.replacing, iter(range(99))

    def failing(*arguments):
        if next(count) == nth:
            raise playhead.PlayheadError("The disk is full.")
        return replacing(*arguments)

    monkeypatch.setattr(files, "replacing", failing)

    assert "full" in refusal("last", "refund", *CMD)


def test_odd_names_stay_inside_the_folder_and_apart():
    record("playhead.tool(shop.refund.__wrapped__, name='a\\nraise 1')(1)")
    names = ["../../up", "/etc/it", "a b", "a/b", ".", "..", "x" * 300, "é", '"""', "nul", "1st"]

    kept = [keep("last", name, *CMD) for name in names]

    assert {Path(each["recording"]).parent for each in kept} == {Path("tests/recordings")}
    assert {Path(each["test"]).parent for each in kept} == {Path("tests")}
    assert len({each["recording"] for each in kept}) == len(names)
    for each in kept:
        assert len(ast.parse(Path(each["test"]).read_text()).body) == 3
        assert options_for(each["recording"]).command
    assert "empty" in refusal("last", " ")


def test_a_test_file_gets_a_name_that_pytest_can_tell_from_the_others():
    record()
    write("tests/unit/test_refund.py", "")

    assert keep("last", "refund")["test"] == "tests/test_refund_kept.py"
