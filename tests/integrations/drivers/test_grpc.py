"""A real gRPC server is not called again by a replay."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SpanExportResult

import playhead
from tests.support.programs import PYTHON, cli, python, write
from tests.support.replays import divergence, replayed

KINDS = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


@pytest.fixture
def bank():
    calls = []

    def handler(kind):
        def pay(request, context):
            calls.extend(request if kind.startswith("stream") else [request])
            return iter([b""]) if kind.endswith("stream") else b""

        return getattr(grpc, f"{kind}_rpc_method_handler")(pay)

    class Service(grpc.GenericRpcHandler):
        def service(self, details):
            return handler(KINDS[0] if details.method == EXPORT else details.method[6:])

    server = grpc.server(ThreadPoolExecutor(2), [Service()])
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield SimpleNamespace(address=address, calls=calls)
    server.stop(0).wait()


def begin(channel, kind):
    return getattr(channel, kind)(f"/Bank/{kind}")(iter([b"40"]) if kind[0] == "s" else b"40")


def pay(address, kind="unary_unary"):
    with grpc.insecure_channel(address) as channel:
        list(begin(channel, kind))


def pay_async(address, kind="unary_unary"):
    async def main():
        async with grpc.aio.insecure_channel(address) as channel:
            call = begin(channel, kind)
            await (call.read() if kind.endswith("stream") else call)

    asyncio.run(main())


@pytest.mark.parametrize("client", [pay, pay_async])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_call_is_listed_and_refused(bank, listed, client, kind):
    def program():
        with contextlib.suppress(BaseException):
            client(bank.address, kind)

    assert listed(program) == [f"grpc, to reach {bank.address}"]
    assert bank.address in divergence(program)
    assert bank.calls == [b"40"]


@pytest.mark.parametrize("client", [pay, pay_async])
@pytest.mark.parametrize("scheme", ["", "dns:///", "ipv4:"])
def test_allow_hosts_lets_a_call_through(bank, empty_run, client, scheme):
    replayed(lambda: client(scheme + bank.address), allow_hosts=bank.address)
    assert bank.calls == [b"40"]


@pytest.mark.parametrize("client", [pay, pay_async])
def test_a_tool_calls_again_only_when_it_is_live(bank, log, client):
    tool = playhead.tool(name="pay")(lambda: client(bank.address))
    tool()
    assert playhead.load("last").unsupported == ()
    replayed(tool)
    assert len(bank.calls) == 1
    replayed(tool, live="tool")
    assert len(bank.calls) == 2


def test_a_stub_from_before_any_hook_is_refused(bank, empty_run):
    source = f"""
        import grpc, playhead

        channel = grpc.insecure_channel({bank.address!r})
        pay = channel.unary_unary("/Bank/unary_unary")
        pay(b"before")
        for attempt in pay, pay.with_call, pay.future, lambda _: channel.subscribe(print, True):
            try:
                with playhead.replay("last"):
                    attempt(b"during")
            except playhead.Divergence as divergence:
                print({bank.address!r} in str(divergence))
    """
    assert python(write("early.py", source)).stdout.split() == ["True"] * 4
    assert bank.calls == [b"before"]


def test_a_stream_that_was_already_open_is_refused(bank, empty_run):
    async def main():
        async with grpc.aio.insecure_channel(bank.address) as channel:
            call = channel.stream_unary("/Bank/stream_unary")()
            await call.write(b"before")
            with pytest.raises(playhead.Divergence, match=bank.address), playhead.replay("last"):
                await call.write(b"during")
            await call.done_writing()
            await call

    asyncio.run(main())
    assert bank.calls == [b"before"]


def test_a_command_is_refused(bank):
    source = f"""
        import grpc
        grpc.insecure_channel({bank.address!r}).unary_unary("/Bank/unary_unary")(b"40")
    """
    assert f"grpc, to reach {bank.address}" in (
        cli("record", "--", PYTHON, write("pay.py", source)).stderr
    )
    cli("replay", "last", status=1)
    assert bank.calls == [b"40"]


class Passing(grpc.UnaryUnaryClientInterceptor):
    def intercept_unary_unary(self, continuation, details, request):
        return continuation(details, request)


def test_a_tracers_upload_is_not_listed_and_goes_nowhere_in_a_replay(bank, listed):
    async def upload():
        async with grpc.aio.insecure_channel(bank.address) as channel:
            assert await channel.unary_unary(EXPORT)(b"") == b""

    def export():
        exporter = OTLPSpanExporter(bank.address, insecure=True)
        assert exporter.export([]) is SpanExportResult.SUCCESS
        exporter.shutdown()
        with grpc.intercept_channel(grpc.insecure_channel(bank.address), Passing()) as channel:
            assert channel.unary_unary(EXPORT)(b"") == b""
        asyncio.run(upload())

    assert listed(export) == []
    replayed(export)
    assert len(bank.calls) == 3
