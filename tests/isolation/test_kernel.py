"""Under `playhead replay` the kernel refuses what native code would do, and the replay says so."""

import json
import os
import socket
import sys
from pathlib import Path

import pytest

from tests.support import witness
from tests.support.disk import snapshot
from tests.support.programs import PYTHON, cli, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the kernel layer takes Linux")

TOP = """
import ctypes, os, socket, struct, playhead
libc = ctypes.CDLL(None)

def address():
    port = int(os.environ["PORT"])
    return struct.pack("=H", socket.AF_INET) + struct.pack("!H4B8x", port, 127, 0, 0, 1), 16

def connect():
    libc.connect(libc.socket(socket.AF_INET, socket.SOCK_STREAM, 0), *address())

def datagram():
    libc.sendto(libc.socket(socket.AF_INET, socket.SOCK_DGRAM, 0), b"x", 1, 0, *address())

def append(name=b"ledger"):
    libc.write(libc.open(name, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644), b"x", 1)

@playhead.tool
def pay():
    append(b"paid")

pay()
"""


@pytest.fixture
def arrivals(monkeypatch):
    """Counts the connections and datagrams that have reached a port on loopback."""
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(tcp.getsockname())
        monkeypatch.setenv("PORT", str(tcp.getsockname()[1]))
        tcp.setblocking(False)
        udp.setblocking(False)

        def count():
            found = 0
            for take in (lambda: tcp.accept()[0].close(), lambda: udp.recv(9)):
                try:
                    while take() or True:
                        found += 1
                except BlockingIOError:
                    pass
            return found

        yield count


def recorded(code):
    write("kept", "kept")
    cli("record", "--", PYTHON, write("app.py", TOP + code))


def replay(*options, status):
    return json.loads(cli("replay", "last", "--json", *options, status=status).stdout)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("append()", "write to ledger from native code"),
        ("libc.unlink(b'kept')", "write to kept from native code"),
        ("libc.rename(b'kept', b'moved')", "write to kept from native code"),
        ("libc.chmod(b'kept', 0o600)", "write to kept from native code"),
        ("libc.utime(b'kept', None)", "write to kept from native code"),
        ("connect()", "reach 127.0.0.1:"),
        ("datagram()", "reach 127.0.0.1:"),
        ("libc.system(b'printf ran > $WITNESS')", "through native code"),
        ("if os.fork() == 0: append(); os._exit(0)\nos.wait()", "write to ledger from native code"),
    ],
)
def test_native_code_is_refused_although_it_swallows_the_error(arrivals, code, said):
    recorded(code)
    write("kept", "kept")
    arrivals(), witness.seen()
    before = snapshot()
    report = replay(status=1)
    assert said in report["divergence"]["message"]
    assert (report["isolation"], report["proven"]) == ("kernel", False)
    assert (snapshot(), arrivals(), witness.seen()) == (before, 0, [])


def test_verify_and_the_gate_have_the_same_guard():
    recorded("append()")
    cli("keep", "last", "bug")
    assert "from native code" in cli("verify", "--replay", status=1).stdout
    assert "from native code" in " ".join(cli("gate", "tests/recordings", status=1).stdout.split())
    assert Path("ledger").read_text() == "x"


def test_what_is_allowed_goes_through_and_is_no_proof(arrivals):
    recorded("append(); connect()")
    arrivals()
    report = replay("--allow-write", "ledger", "--allow-host", "127.0.0.1", status=0)
    assert (Path("ledger").read_text(), arrivals()) == ("xx", 1)
    assert report["let_through"] == [
        "a write to ledger",
        f"a connection to 127.0.0.1:{os.environ['PORT']}",
    ]
    said = cli("replay", "last", "--allow-write", "ledger", "--allow-host", "127.0.0.1").stderr
    assert "Something was let through: a write to ledger" in said


def test_a_live_tool_is_free_and_the_rest_of_the_program_is_not():
    recorded("append()")
    replay("--live", "tool:pay", status=1)
    assert (Path("paid").read_text(), Path("ledger").read_text()) == ("xx", "x")


def test_a_live_model_has_the_network_but_not_the_disk(arrivals):
    recorded("playhead.llm(lambda: [connect(), append()], name='ask')()")
    arrivals()
    assert "write to ledger" in replay("--live", "llm", status=1)["divergence"]["message"]
    assert (arrivals(), Path("ledger").read_text()) == (1, "x")


def test_ordinary_work_is_not_in_its_way():
    recorded("""
import asyncio, http.server, multiprocessing, sqlite3, tempfile, uuid
socket.getaddrinfo("localhost", 80)
http.server.HTTPServer(("127.0.0.1", 0), None).server_close()
with tempfile.TemporaryDirectory() as folder:
    append(os.fsencode(folder + "/native"))
    print(open(folder + "/native").read())
forking = multiprocessing.get_context("fork")
with forking.Manager() as manager, forking.Pool(2) as pool:
    print(manager.list([1])[0], pool.map(abs, [-1]))
sqlite3.connect("shop.db").execute("create table t (n)").execute("vacuum")
asyncio.run(asyncio.sleep(0))
""")
    report = replay(status=0)
    assert (report["isolation"], report["proven"], report["notes"]) == ("kernel", True, [])


WITHOUT_SECCOMP = """
import ctypes, os, struct, sys
from playhead.isolation.kernel.calls import this_architecture
steps = (0x20, 0, 0, 0), (0x15, 0, 1, this_architecture().seccomp)
steps += (6, 0, 0, 0x50026), (6, 0, 0, 0x7FFF0000)
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
libc, number = ctypes.CDLL(None), ctypes.c_ulong
assert libc.prctl(38, *map(number, (1, 0, 0, 0))) == 0
assert libc.prctl(22, number(2), struct.pack("HP", 4, ctypes.addressof(code))) == 0
os.execv(sys.executable, [sys.executable, "-m", "playhead", "replay", "last", "--json"])
"""


def test_where_the_kernel_lacks_it_the_report_says_so():
    from tests.support.programs import python

    recorded("open('own', 'a').write('x')")
    report = json.loads(python("-c", WITHOUT_SECCOMP).stdout)
    assert (report["isolation"], report["holds"]) == ("python", True)
    assert "Native code was not held back by the kernel" in report["notes"][0]
    assert Path("own").read_text() == "x"
