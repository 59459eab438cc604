"""Drivers that no dependency group installs. Each is tried if it is there."""

import abc
import asyncio
import contextlib
import pickle
import socket
from importlib import import_module
from unittest import mock

import pytest

import playhead
from playhead.integrations.drivers.table import DRIVERS
from playhead.runtime import hook_table
from tests.support.programs import PYTHON, cli, python, write
from tests.support.replays import divergence, replayed

SECRET = "planted-in-a-driver"


def perform(curl, url, multi=None):
    handle = curl.Curl()
    handle.setopt(curl.URL, url)
    if multi is None:
        return handle.perform_rb()
    multi.add_handle(handle)
    while multi.perform()[1]:
        multi.select(0.01)


async def with_a_session(url):
    async with import_module("curl_cffi.requests").AsyncSession() as session:
        await session.post(url)


async def with_an_async_client(primp, url):
    await primp.AsyncClient().post(url)


HTTP = [
    ("pycurl", perform),
    ("pycurl", lambda curl, url: perform(curl, url, curl.CurlMulti())),
    ("curl_cffi", lambda _, url: import_module("curl_cffi.requests").post(url)),
    ("curl_cffi", lambda _, url: asyncio.run(with_a_session(url))),
    ("primp", lambda primp, url: primp.post(url)),
    ("primp", lambda primp, url: primp.Client().request("POST", url=url)),
    ("primp", lambda primp, url: asyncio.run(with_an_async_client(primp, url))),
]


@pytest.mark.parametrize(("name", "send"), HTTP)
def test_a_native_http_client_is_listed_and_refused_unless_allowed(server, listed, name, send):
    module = pytest.importorskip(name)

    def program():
        send(module, f"http://user:{SECRET}@127.0.0.1:{server.port}/{SECRET}")

    (entry,) = listed(program)
    assert entry == f"{name}, to reach 127.0.0.1:{server.port}"
    assert SECRET not in divergence(program)
    assert len(server.requests) == 1
    replayed(program, allow_hosts=f"127.0.0.1:{server.port}")
    assert len(server.requests) == 2


def test_a_reused_curl_handle_is_checked_for_its_new_address(server, empty_run):
    curl = pytest.importorskip("pycurl")
    handle = curl.Curl()
    handle.setopt(curl.URL, server.url)
    handle.perform_rb()
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        handle.setopt(curl.URL, f"http://127.0.0.1:{port}")
        handle.setopt(curl.TIMEOUT, 1)
        assert f":{port}" in divergence(handle.perform, allow_hosts=f"127.0.0.1:{server.port}")


def test_a_skipped_request_is_not_listed_and_finds_no_network(server):
    primp = pytest.importorskip("primp")
    playhead.init(skip=["/health"])
    with playhead.run("program"):
        primp.get(f"{server.url}/health")
    assert playhead.load("last").unsupported == ()
    with playhead.replay("last"), pytest.raises(ConnectionRefusedError):
        primp.get(f"{server.url}/health")
    assert len(server.requests) == 1


def brokers(port):
    return {"bootstrap.servers": f"127.0.0.1:{port}"}


CONNECTS = [
    ("MySQLdb", lambda db, port: db.connect(host="127.0.0.1", port=port, password=SECRET)),
    (
        "pyodbc",
        lambda db, port: db.connect(f"PWD={{;Server={SECRET}}};Server=tcp:127.0.0.1,{port}"),
    ),
    ("pymssql", lambda db, port: db.connect("127.0.0.1", "shop", SECRET, port=port)),
    ("pymssql", lambda db, port: db._mssql.connect(server=f"127.0.0.1:{port}")),
    ("oracledb", lambda db, port: db.connect(f"shop/{SECRET}@127.0.0.1:{port}/shop")),
    ("oracledb", lambda db, port: db.create_pool(user="shop", host="127.0.0.1", port=port)),
    ("cx_Oracle", lambda db, port: db.connect("shop", SECRET, db.makedsn("127.0.0.1", port, "s"))),
    ("confluent_kafka", lambda kafka, port: kafka.Producer(brokers(port))),
    ("confluent_kafka", lambda kafka, port: kafka.Consumer({**brokers(port), "group.id": "g"})),
    ("confluent_kafka.admin", lambda admin, port: admin.AdminClient(brokers(port))),
    (
        "zmq",
        lambda zmq, port: (
            zmq.Context.instance().socket(zmq.PUSH).connect(f"tcp://127.0.0.1:{port}")
        ),
    ),
]


@pytest.mark.parametrize(("name", "connect"), CONNECTS)
def test_a_driver_is_refused_before_it_connects(empty_run, name, connect):
    module = pytest.importorskip(name, exc_type=ImportError)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        message = divergence(lambda: connect(module, port))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert f"127.0.0.1:{port}" in message
    assert f"does not record {name.partition('.')[0]}." in message
    assert SECRET not in message


def test_a_kafka_producer_is_still_its_class_and_an_older_one_is_refused(empty_run):
    kafka = pytest.importorskip("confluent_kafka")

    class Mine(kafka.Producer, abc.ABC):
        pass

    assert isinstance(mock.create_autospec(kafka.Producer, instance=True), kafka.Producer)
    assert issubclass(kafka.SerializingProducer, kafka.Producer)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        for producer in kafka.Producer(brokers(port)), Mine(brokers(port)):
            assert isinstance(producer, kafka.Producer)
            assert f":{port}" in divergence(lambda each=producer: each.produce("orders", b"40"))
            assert len(producer) == 0


def test_an_older_zmq_socket_is_refused_but_one_within_the_process_is_not(empty_run):
    zmq = pytest.importorskip("zmq")
    with zmq.Context() as context, contextlib.ExitStack() as stack:
        far, out, near, within = (stack.enter_context(context.socket(zmq.PAIR)) for _ in range(4))
        out.connect(f"tcp://127.0.0.1:{far.bind_to_random_port('tcp://127.0.0.1')}")
        near.bind("inproc://near")
        assert "zmq" in divergence(lambda: out.send_json("during"))
        replayed(lambda: (within.connect("inproc://near"), within.send(b"within")))
        out.send(b"afterwards")
        assert (far.recv(), near.recv()) == (b"afterwards", b"within")


def test_a_native_function_that_was_imported_early_is_refused(server, empty_run):
    pytest.importorskip("primp")
    source = f"""
        from primp import post
        import playhead
        with playhead.replay("last"):
            post({server.url!r})
    """
    assert "network guard" in python(write("early.py", source)).stderr
    assert server.requests == []


def test_a_hooked_function_can_still_be_pickled(log):
    pyodbc = pytest.importorskip("pyodbc", exc_type=ImportError)
    assert pickle.loads(pickle.dumps(pyodbc.connect)) is pyodbc.connect


def test_each_row_of_the_table_is_hooked():
    assert {*hook_table.DRIVERS, *hook_table.RECORDED_DRIVERS} == set(DRIVERS)


def test_a_driver_that_does_not_fit_is_recorded_whole_but_not_replayed():
    write("pymssql.py", "")
    program = write("program.py", "import pymssql; print('done')")
    recorded = cli("record", "--", PYTHON, program)
    assert recorded.stdout == "done\n"
    assert "does not fit pymssql" in recorded.stderr
    assert playhead.load("last").gaps == ()
    refused = cli("replay", "last", status=1)
    assert "does not fit pymssql" in refused.stdout + refused.stderr
    source = "import pymssql, playhead\nwith playhead.replay('last'): print('ran')"
    done = python(write("in_process.py", source))
    assert (done.stdout, "does not fit pymssql" in done.stderr) == ("", True)


def test_a_mock_in_place_of_a_driver_does_not_stop_a_replay(empty_run):
    source = """
        import sys, playhead
        from unittest import mock
        sys.modules["psycopg2"] = mock.MagicMock()
        with playhead.replay("last"):
            print("ran")
    """
    done = python(write("mocked.py", source))
    assert (done.stdout, done.stderr) == ("ran\n", "")
