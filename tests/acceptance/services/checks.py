"""What must hold of every recorded service, once all its servers have stopped."""

import base64
import re
from collections import Counter

from playhead_exporter.zstd_compat import zstd


def export_each_run(production, laptop, users, expected):
    """Write a bundle of each run. `expected(user)` counts their runs by name. Return the runs.

    Each gets its `file`, and its `user`: a service that was called early knows only its sender.
    """
    runs = production.playhead("runs", "--limit", 10_000)
    assert [run for run in runs if run["status"] != "ok"] == []
    owners = {}
    for user in users:
        turns = production.playhead("show", "--user", user.name)["turns"]
        theirs = [run for turn in turns for run in (turn, *turn["linked"])]
        assert Counter(run["name"] for run in theirs) == expected(user)
        owners |= {run["id"]: user.name for run in theirs}
    for run in runs:
        run["user"] = owners[run["id"]]
        run["file"] = laptop.folder / "bundles" / f"{run['id']}.playhead"
        production.playhead("export", run["id"], "-o", run["file"])
    return runs[::-1]


def each_replays(laptop, runs):
    # A program's first replay finds out which libraries the others can share.
    first = list({run["name"]: run for run in runs}.values())
    rest = [run for run in runs if run not in first]
    results = zip([*first, *rest], [*laptop.replay(first), *laptop.replay(rest)], strict=True)
    failed = [f"{run['name']} {run['id']}: {reason}" for run, reason in results if reason]
    assert not failed, f"{len(failed)} of {len(runs)} are not proven:\n" + "\n".join(failed[:5])


def an_edit_is_named(laptop, run, edit, node, word):
    with laptop.edited(*edit):
        (reason,) = laptop.replay([run])
    assert reason.startswith(f"Divergence at {node}"), reason
    assert word in reason


def _content(bundle):
    """Return all that a bundle holds, with what it holds in base64 decoded too."""
    data = zstd.decompress(bundle.read_bytes().partition(b"\n")[2])
    encoded = set(re.findall(rb"[\w+/-]{24,}", data))
    pieces = (each[skip:] for each in encoded for skip in range(4))
    return b"\n".join([data, *(base64.urlsafe_b64decode(x[: len(x) // 4 * 4]) for x in pieces)])


def none_holds_what_it_must_not(runs, users, password_hashes):
    secrets = ["planted", *(each.rpartition("$")[2] for each in password_hashes)]
    secrets += (each for user in users for each in user.secrets)
    for run in runs:
        content = _content(run["file"])
        assert [x.name for x in users if x.name.encode() in content] == [run["user"]]
        assert [each for each in secrets if each.encode() in content] == [], run["name"]


def the_conversation_is_shown(production, user, job):
    turns = production.playhead("show", "--session", user.session)["turns"]
    assert [turn["user"] for turn in turns] == user.messages
    assert turns[1]["answer"].strip() == (
        f"I have looked. Refunded 40.00 EUR for the lamp of {user.name}."
    )
    assert job in [each["name"] for each in turns[1]["linked"]]


def a_session_goes_through_the_commands(production, laptop, user):
    production.playhead("export", "--session", user.session, "-o", laptop.folder / "chat.playhead")
    assert laptop.playhead("replay", "chat.playhead")["proven"]
    assert laptop.playhead("verify", "chat.playhead", "--replay")["holds"]
    gate = laptop.playhead("gate", "chat.playhead", "--limit=1")
    assert [row["status"] for row in gate["recordings"]] == ["holds"] * len(user.messages)
    kept = laptop.playhead("keep", "chat.playhead", "chat")
    assert (len(kept["ids"]), kept["warnings"]) == (len(user.messages), [])
    printed = laptop.run("pytest", "-q", kept["test"]).stdout
    assert "1 passed" in printed, printed


def erasing_takes_all_of_a_user(production, runs, user):
    production.playhead("erase", "--user", user.name, "--yes")
    left = production.playhead("runs", "--limit", 10_000, "--status", "ok")
    assert {x["id"] for x in left} == {x["id"] for x in runs if x["user"] != user.name}
    assert production.playhead("runs", "--text", user.name) == []
    assert production.playhead("verify")["holds"]
