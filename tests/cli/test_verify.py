import contextlib
import shutil
import sqlite3

from tests.cli.shop import export_bundle, signer
from tests.support.programs import cli, cli_json, write

OTHER_KEY = "example.com/foo+530d903a+AekyeRrm56hApGFkyQR4ZCbV54Id2LKaANYcrnKv3U2k"


def test_the_users_own_log_verifies_and_says_what_that_does_not_prove(runs):
    printed = cli("verify").stdout

    assert "3 runs" in printed
    assert "Not proven:" in printed
    assert printed.endswith("Verified.\n")


def test_an_untrusted_signer_fails_though_the_log_is_intact(runs, stranger):
    report = cli_json("verify", status=1, env=stranger)
    assert (report["holds"], report["intact"], report["trusted"]) == (False, True, False)

    printed = cli("verify", status=1, env=stranger).stdout
    assert "the signer is not trusted" in printed
    assert "--key" in printed


def test_a_key_is_given_as_text_or_in_a_file(runs, stranger):
    bundle = export_bundle(runs.agent)

    assert cli_json("verify", "--key", signer(), env=stranger)["holds"]
    assert cli_json("verify", bundle, "--key", write("key.txt", signer()), env=stranger)["holds"]


def test_with_a_key_given_no_other_counts(runs):
    assert not cli_json("verify", "--key", OTHER_KEY, status=1)["trusted"]


def test_what_is_no_key_is_refused(runs):
    assert "neither a file nor a verifier key" in cli("verify", "--key", "abc", status=2).stderr


def test_an_edited_copy_fails_and_its_run_is_not_replayed(runs):
    shutil.copytree(".playhead", "copy")
    with contextlib.closing(sqlite3.connect("copy/log.db")) as database, database:
        (last,) = database.execute("SELECT max(number) FROM entries").fetchone()
        database.execute("UPDATE entries SET body = zeroblob(20) WHERE number = ?", (last,))

    report = cli_json("verify", "copy", status=1)

    assert (report["intact"], report["first_bad_entry"]) == (False, last)
    assert report["runs_affected"] == [runs.agent]
    assert f"entry {last}" in cli("replay", runs.agent, "--log", "copy", status=1).stderr
