"""A recording is data: only one that a trusted key signed may say what to run."""

import pytest

from tests.cli.shop import edit, export_bundle, signer
from tests.support import witness
from tests.support.programs import PYTHON, cli, write


@pytest.fixture
def bundle(command):
    edit("import sys", f"import sys; {witness.telling('started')}")
    return export_bundle("last")


def assert_refused(ref, *causes, **options):
    said = cli("replay", ref, status=2, **options).stderr
    for part in (*causes, "is not run", "-- python app.py"):
        assert part in said
    assert witness.seen() == []


def assert_replays(*arguments, **options):
    assert "The replay holds" in cli("replay", *arguments, **options).stderr
    assert witness.seen() == ["started"]


def test_a_strangers_bundle_replays_only_with_a_named_command(bundle, stranger):
    assert_refused(bundle, signer(), "playhead.keys", env=stranger)
    assert_replays(bundle, "--", PYTHON, "shop.py", "40", env=stranger)


def test_a_strangers_entry_point_is_not_imported(runs, stranger):
    write("shop.py", witness.telling("started"))

    assert_refused(export_bundle(runs.agent), "trusted key", env=stranger)


def test_a_span_file_replays_only_with_a_named_command(bundle):
    cli("export", "last", "--format", "otlp-json", "-o", "spans.json")

    assert_refused("spans.json", "is unsigned")
    assert_replays("spans.json", "--", PYTHON, "shop.py", "40")


def test_a_key_in_playhead_keys_lets_the_stored_command_run(bundle, stranger):
    write("playhead.keys", f"# The team's keys\n{signer()}\n")

    assert_replays(bundle, env=stranger)


def test_playhead_keys_can_revoke_the_users_own_key(bundle):
    write("playhead.keys", f"revoked {signer()}\n")

    assert_refused(bundle, "trusted key")
