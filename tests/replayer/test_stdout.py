"""A recorded command's standard output is compared, and a stub prints what its tool printed."""

import json

import pytest

import playhead
from tests.support.programs import PYTHON, cli, python, write

TOP = """
import asyncio, io, os, random, secrets, subprocess, sys, time, uuid, playhead

@playhead.tool
def price():
    print("looking up", flush=bool(os.environ.get("FLUSH")))
    return 40
"""


def recorded(code, **options):
    return cli("record", "--", PYTHON, write("app.py", TOP + code), **options).stdout


def replay(*options, status=0):
    return json.loads(cli("replay", "last", "--json", *options, status=status).stdout)


@pytest.mark.parametrize(
    "code",
    [
        "print('before'); print('charge', price())",
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('before'); print(price())",
        "def t(): return print(1), subprocess.run(['echo', '2']), os.write(1, b'3')\n"
        "playhead.tool(t)(); price()",
        "@playhead.tool\ndef parts():\n    for n in range(3):\n        print('make', n); yield n\n"
        "for n in parts(): print('got', n)",
        "@playhead.tool\ndef fail():\n    print('trying'); raise OSError\n"
        "try: fail()\nexcept OSError: print('failed')",
        "@playhead.tool\nasync def slow(n):\n"
        "    print('start', n); await asyncio.sleep(n / 50); print('end', n)\n"
        "async def main(): await asyncio.gather(slow(2), slow(1))\nasyncio.run(main())",
        "price(); print('hello', input('name? '))",
    ],
)
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_replay_prints_the_same(code, unbuffered):
    env = {"PYTHONUNBUFFERED": unbuffered}
    printed = recorded(code, env=env, stdin="Ann\n")
    done = cli("replay", "last", env=env)
    assert done.stdout == printed
    assert "The digests are equal" in done.stderr


def test_another_answer_is_a_divergence_or_a_change():
    recorded("print('charge', price())")
    write("app.py", TOP + "print('charge', price() * 100)")
    report = replay(status=1)
    assert "charge {+4000+}" in report["divergence"]["message"]
    assert report["divergence"]["path"] == "stdout"
    cli("verify", "--replay", status=1)
    report = replay("--match", "order")
    assert (report["proven"], "Standard output differs" in report["changes"][0]) == (False, True)
    assert replay("--no-compare-stdout")["proven"]


def test_it_is_compared_in_a_block_too():
    recorded("print('charge', price())")
    price = playhead.tool(lambda: 0, name="price")
    with pytest.raises(playhead.Divergence, match="compare_stdout=False"), playhead.replay("last"):
        print("charge", price() * 100)
    with playhead.replay("last", compare_stdout=False):
        print("charge", price() * 100)
    with playhead.replay("last") as replayed:
        print("charge", price())
    assert replayed.report.proven


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("at 2026-01-05 10:00:01,500", "at 2026-03-09 23:59:59,001"),
        ("took 1.25s", "took 0.5 s"),
        (
            "request 3f2a9c1e-0b7d-4c55-9e10-aa00bb11cc22",
            "request 00112233-4455-4677-8899-aabbccddeeff",
        ),
        ("<Order at 0x7f3a9c1e5b20>", "<Order at 0x55d0b8e2a7c4>"),
        ("on http://127.0.0.1:40123/", "on http://127.0.0.1:8000/"),
        ("in /tmp/tmpab12cd/out.txt", "in /tmp/tmp9z_8y7/out.txt"),
    ],
)
def test_a_difference_by_chance_is_listed_and_excused(before, after):
    recorded(f"print(price(), {before!r})")
    write("app.py", TOP + f"print(price(), {after!r})")
    report = replay()
    assert report["proven"]
    assert report["notes"][0].startswith("Standard output differs only by chance: ")


@pytest.mark.parametrize(
    ("before", "after", "counts"),
    [
        ("\x1b[1mpaid\x1b[0m in full", "paid in\nfull", False),
        ("10%\r50%\rdone", "done", False),
        ("╭────╮\n│ ok │", "╭──────────╮\n│ ok       │", False),
        ("1 23", "12 3", True),
        ("order 1234567", "order 7654321", True),
        ("due 2026-01-05", "due 2026-02-05", True),
        ("/tmp/tmpab12cd/a.txt", "/tmp/tmpab12cd/b.txt", True),
        ("a\nb", "b\na", True),
    ],
)
def test_colour_and_wrapping_do_not_count_and_all_else_does(before, after, counts):
    recorded(f"print(price()); print({before!r})")
    write("app.py", TOP + f"print(price()); print({after!r})")
    assert replay(status=int(counts))["proven"] is not counts


def test_an_id_that_a_call_gave_is_no_chance():
    ids = "ids = playhead.tool(lambda: ['a1b2c3d4e5', 'f6e5d4c3b2'], name='ids')()\n"
    recorded(ids + "print(ids[0])")
    write("app.py", TOP + ids + "print(ids[1])")
    replay(status=1)


def test_a_debugger_turns_it_off():
    recorded("print(price())")
    write("app.py", TOP + "breakpoint(); print(price())")
    done = python("-m", "playhead", "replay", "last", stdin="continue\n")
    assert (done.returncode, "(Pdb)" in done.stdout) == (0, True)
    assert "Standard output was not compared." in done.stderr
