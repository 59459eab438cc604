"""A run that will not replay says so as it is recorded."""

import socket
import threading

import pytest

import playhead
from tests.support.programs import PYTHON, cli, cli_json, write

CONNECTS = """
    import socket, sys
    for _ in range(2):
        socket.create_connection(("127.0.0.1", int(sys.argv[1]))).close()
"""


def test_an_unhooked_connection_gives_one_warning_and_is_shown(server):
    port = server.url.rpartition(":")[2]

    done = cli("record", "--", PYTHON, write("app.py", CONNECTS), port)

    assert done.stderr.count("will not replay") == 1
    [what] = playhead.load("last").unsupported
    assert f"127.0.0.1:{port}" in what
    assert cli_json("show", "last")["unsupported"] == [what]
    assert f"unsupported: {what}" in cli("show", "last").stdout
    assert cli_json("doctor")["unsupported"] == {what: [playhead.load("last").id]}
    assert f"127.0.0.1:{port}" in cli("doctor").stdout


def test_a_run_with_no_call_says_so():
    done = cli("record", "--", PYTHON, write("app.py", "print(1)"))
    assert "no call" in done.stderr
    assert "no call" in playhead.load("last").unsupported[0]


@pytest.mark.usefixtures("log")
def test_a_result_that_cannot_be_rebuilt_is_listed():
    with playhead.run("shop"):
        playhead.tool(name="lock")(threading.Lock)()
    assert "cannot be rebuilt" in playhead.load("last").unsupported[0]


@pytest.mark.usefixtures("log")
def test_a_connection_inside_a_tool_is_not_listed(server):
    @playhead.tool
    def ping():
        socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))).close()

    with playhead.run("shop"):
        ping()
    assert playhead.load("last").unsupported == ()
