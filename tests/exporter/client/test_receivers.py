"""The OTLP client against real receivers: targets, retries, and what a receiver says."""

import itertools
import random
import socket
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from email.utils import formatdate
from pathlib import Path

import grpc
import pytest
from google.protobuf.any_pb2 import Any
from google.protobuf.duration_pb2 import Duration
from google.rpc.error_details_pb2 import QuotaFailure, RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as messages

import playhead
from playhead_exporter.client.batcher import Batcher, transport_factory
from playhead_exporter.client.endpoint import PREFIX, endpoint_from
from playhead_exporter.otlp import SpanData
from tests.support.certificates import self_signed
from tests.support.programs import python, write
from tests.support.server import Reply, Server

SPAN = SpanData("1" * 32, "2" * 16)
TOKEN = "tk-8Hq2Zr7LmW4xVb9Nc3Ks"
EXHAUSTED, UNAVAILABLE = grpc.StatusCode.RESOURCE_EXHAUSTED, grpc.StatusCode.UNAVAILABLE

echo = playhead.tool(lambda text: text, name="echo")
both_protocols = pytest.mark.parametrize("protocol", ["http", "grpc"])


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def grpc_receiver(stack):
    """Starts a server that answers with `respond(context)`, and returns its URL."""

    def start(respond, address="127.0.0.1:0", credentials=None):
        export = grpc.unary_unary_rpc_method_handler(lambda request, context: respond(context))
        service = "opentelemetry.proto.collector.trace.v1.TraceService"
        handler = grpc.method_handlers_generic_handler(service, {"Export": export})
        server = grpc.server(ThreadPoolExecutor(2), [handler])
        if credentials:
            port = server.add_secure_port(address, credentials)
        else:
            port = server.add_insecure_port(address)
        server.start()
        stack.callback(lambda: server.stop(0).wait())
        return f"http://127.0.0.1:{port}"

    return start


@pytest.fixture
def receiver(stack, grpc_receiver):
    """Starts a receiver, and returns its settings. `respond()` gives a `Status` or a response."""

    def over_http(answer):
        return Reply(answer.SerializeToString(), 400 if isinstance(answer, Status) else 200)

    def over_grpc(answer, context):
        if isinstance(answer, Status):
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, answer.message)
        return answer.SerializeToString()

    def start(protocol, respond):
        if protocol == "http":
            return {"ENDPOINT": stack.enter_context(Server(lambda _: over_http(respond()))).url}
        url = grpc_receiver(lambda context: over_grpc(respond(), context))
        return {"ENDPOINT": url, "PROTOCOL": "grpc"}

    return start


@pytest.fixture
def record(monkeypatch, caplog):
    """Records and flushes some runs with these settings, and returns the warnings."""

    def record(runs=1, **settings):
        for name, value in settings.items():
            monkeypatch.setenv(PREFIX + name, value)
        playhead.init(strict=True)
        for _ in range(runs):
            echo("hi")
            playhead.flush()
        return [each.getMessage() for each in caplog.records if each.name == "playhead"]

    return record


def attempt(timeout=30, **settings):
    """Sends one span once. Returns the delay before a retry, and the losses."""
    endpoint = endpoint_from({PREFIX + name: value for name, value in settings.items()})
    losses = []
    batcher = Batcher(
        transport_factory(endpoint, "test")(), SPAN, lambda *loss: losses.append(loss)
    )
    batcher.load([[lambda: SPAN]])
    return batcher.attempt(timeout), losses


def partial(message, rejected=0):
    return messages.ExportTraceServiceResponse(
        partial_success={"error_message": message, "rejected_spans": rejected}
    )


def retry_info(seconds, nanos=0):
    return RetryInfo(retry_delay=Duration(seconds=seconds, nanos=nanos))


def status_trailer(*details, message=""):
    status = Status(message=message, details=[Any() for _ in details])
    for packed, detail in zip(status.details, details, strict=True):
        packed.Pack(detail)
    return "grpc-status-details-bin", status.SerializeToString()


def failing(code, *trailers):
    def respond(context):
        context.set_trailing_metadata(trailers)
        context.abort(code, "")

    return respond


@pytest.mark.parametrize("form", ["unix://{}", "unix:{}", "unix:otlp.sock"])
def test_spans_reach_a_unix_socket(stack, grpc_receiver, record, form):
    # The test's own folder may be too long for a socket's address.
    path = f"{stack.enter_context(tempfile.TemporaryDirectory())}/otlp.sock"
    Path("otlp.sock").symlink_to(path)
    calls = []
    grpc_receiver(lambda context: calls.append(context) or b"", f"unix:{path}")
    assert (record(ENDPOINT=form.format(path), INSECURE="true"), len(calls)) == ([], 1)


@pytest.mark.parametrize("prefix", ["dns:", "dns:///"])
def test_spans_reach_a_dns_target(grpc_receiver, record, prefix):
    calls = []
    url = grpc_receiver(lambda context: calls.append(context) or b"")
    assert record(ENDPOINT=url.replace("http://", prefix), INSECURE="true") == []
    assert len(calls) == 1


def test_a_grpc_target_uses_tls_unless_it_is_told_not_to(grpc_receiver):
    certificate, key = self_signed()
    Path("cert.pem").write_bytes(certificate)
    secure = grpc_receiver(
        lambda _: b"", credentials=grpc.ssl_server_credentials([(key, certificate)])
    )
    plain = grpc_receiver(lambda _: b"")
    assert attempt(ENDPOINT=secure.replace("http://", "dns:///"), CERTIFICATE="cert.pem") == (0, [])
    assert attempt(ENDPOINT=plain.replace("http://", "dns:///"), CERTIFICATE="cert.pem")[0] > 0


@pytest.mark.parametrize(
    "text", ["unix://", "unix:///", "unix://host/a", "dns://host", "dns:///", "dns:///u:SECRET@h"]
)
def test_a_malformed_grpc_target_is_named_and_not_quoted(text):
    with pytest.raises(playhead.PlayheadError, match="ENDPOINT must be a gRPC target") as raised:
        endpoint_from({f"{PREFIX}ENDPOINT": text})
    assert "SECRET" not in str(raised.value)


def test_a_grpc_target_cannot_be_reached_over_http():
    with pytest.raises(playhead.PlayheadError, match="PROTOCOL=grpc"):
        endpoint_from({f"{PREFIX}ENDPOINT": "unix:a.sock", f"{PREFIX}PROTOCOL": "http/protobuf"})


def test_a_host_may_be_named_like_a_scheme():
    assert str(endpoint_from({f"{PREFIX}ENDPOINT": "dns:4317"})) == "https://dns:4317"


@pytest.mark.parametrize("code", [UNAVAILABLE, EXHAUSTED])
@pytest.mark.parametrize(
    ("trailer", "seconds"),
    [
        (status_trailer(retry_info(7, 500_000_000)), 7.5),
        (status_trailer(QuotaFailure(), retry_info(7)), 7),
        (("google.rpc.retryinfo-bin", retry_info(7).SerializeToString()), 7),
        (status_trailer(retry_info(2**62)), 60),
        (status_trailer(retry_info(-5)), 0.2),
        (status_trailer(RetryInfo()), 0.2),
    ],
    ids=["fraction", "second detail", "own trailer", "absurd", "negative", "no delay"],
)
def test_the_delay_of_retry_info_is_kept_within_bounds(grpc_receiver, code, trailer, seconds):
    delay, losses = attempt(ENDPOINT=grpc_receiver(failing(code, trailer)), PROTOCOL="grpc")
    assert seconds <= delay <= seconds * 1.2
    assert losses == []


@pytest.mark.parametrize(
    "trailer",
    [
        status_trailer(QuotaFailure()),
        status_trailer(),
        ("grpc-status-details-bin", b"\xff"),
        ("google.rpc.retryinfo-bin", b"\xff"),
    ],
    ids=["another detail", "no detail", "malformed status", "malformed retry info"],
)
def test_resource_exhausted_is_final_without_retry_info(grpc_receiver, trailer):
    url = grpc_receiver(failing(EXHAUSTED, trailer))
    lost = 1, "it refused them", "gRPC RESOURCE_EXHAUSTED"
    assert attempt(ENDPOINT=url, PROTOCOL="grpc") == (0, [lost])


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("7", 7),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 30),
        ("Sunday, 06-Nov-94 08:49:37 GMT", 30),
        ("Sun Nov  6 08:49:37 1994", 30),
        ("Sun, 06 Nov 1994 08:00:00 GMT", 0.2),
        ("Fri, 31 Dec 9999 23:59:59 GMT", 60),
        pytest.param("9" * 5000, 60, id="absurd"),
        ("Sun, 06 Nov 99999999999999999999 08:49:37 GMT", 0.2),
        ("-7", 0.2),
        ("soon", 0.2),
    ],
)
def test_retry_after_is_seconds_or_a_date_by_the_receivers_clock(server, value, seconds):
    headers = {"Retry-After": value, "Date": "Sun, 06 Nov 1994 08:49:07 GMT"}
    server.respond = lambda _: Reply(status=429, headers=headers)
    assert seconds <= attempt(ENDPOINT=server.url)[0] <= seconds * 1.2


def test_a_date_is_by_this_clock_if_the_receiver_gives_none(server):
    server.respond = lambda _: Reply(
        status=503, headers={"Retry-After": formatdate(time.time() + 40, usegmt=True)}
    )
    assert 1 < attempt(ENDPOINT=server.url)[0] <= 48


def test_a_flush_does_not_cut_a_requested_delay_short(server, record):
    times = []

    def respond(request):
        times.append(time.monotonic())
        playhead.flush(0.01)
        return Reply(status=429, headers={"Retry-After": "1"}) if len(times) == 1 else b""

    server.respond = respond
    record(ENDPOINT=server.url)
    while len(times) < 2:
        playhead.flush()
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize("threads", [True, False])
def test_a_long_delay_does_not_hold_up_the_exit(server, monkeypatch, threads):
    body = Status(message="over quota").SerializeToString()
    server.respond = lambda _: Reply(body, 429, {"Retry-After": "86400"})
    monkeypatch.setenv(f"{PREFIX}ENDPOINT", server.url)
    program = f"""
        import _thread, playhead

        def refuse(*args):
            raise RuntimeError("can't create new thread at interpreter shutdown")

        playhead.init()
        if not {threads}:
            _thread.start_new_thread = refuse
        playhead.tool(lambda: 1, name="one")()
    """
    done = python(write("app.py", program), timeout=55)
    assert (done.returncode, len(server.requests)) == (0, 1)
    assert f"1 span did not reach {server.url} (HTTP 429: 'over quota')" in done.stderr


@pytest.mark.parametrize("start", [b"HTTP/1.1 503 Busy\r\nX: ", b"HTTP/1.1 503 Busy\r\n\r\n"])
def test_a_response_that_never_ends_is_given_up(start):
    def drip():
        with listener.accept()[0] as connection, suppress(OSError):
            connection.sendall(start)
            while True:
                connection.sendall(b"x")
                time.sleep(0.05)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip, daemon=True).start()
        assert attempt(1, ENDPOINT=f"http://127.0.0.1:{listener.getsockname()[1]}")[0] > 0


def test_delays_have_jitter_that_a_seed_neither_fixes_nor_feels(server, log):
    server.respond = lambda _: Reply(status=503)
    delays = set()
    with playhead.run("seeded"), playhead.off():
        for _ in range(5):
            random.seed(1)
            delays.add(attempt(ENDPOINT=server.url)[0])
            assert random.getstate() == random.Random(1).getstate()
    assert len(delays) == 5
    assert all(0.2 <= delay <= 0.2 * 1.2 for delay in delays)


def test_jitter_is_not_recorded_as_a_runs_entropy(server, log):
    server.respond = lambda _: Reply(status=503)
    attempt(ENDPOINT=server.url)  # Imports read the clock.
    with playhead.run("retries") as retries:
        assert attempt(ENDPOINT=server.url)[0] > 0
    with playhead.run("draws") as draws:
        random.random()
    assert "random" not in repr(playhead.load(retries.id).root.entropy)
    assert "random" in repr(playhead.load(draws.id).root.entropy)


@both_protocols
def test_the_message_of_a_failure_is_shown(receiver, record, protocol):
    [warning] = record(**receiver(protocol, lambda: Status(message="no such project")))
    code = {"http": "HTTP 400", "grpc": "gRPC INVALID_ARGUMENT"}[protocol]
    assert f"because it refused them ({code}: 'no such project')" in warning


def test_a_grpc_message_may_be_in_the_status_details_alone(grpc_receiver):
    respond = failing(grpc.StatusCode.NOT_FOUND, status_trailer(message="no such project"))
    [(_, _, reason)] = attempt(ENDPOINT=grpc_receiver(respond), PROTOCOL="grpc")[1]
    assert reason == "gRPC NOT_FOUND: 'no such project'"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"code": 3, "message": "no such project"}, "HTTP 400: 'no such project'"),
        ({"message": ["a"]}, "HTTP 400"),
        (b'{"a":' * 10_000, "HTTP 400"),
        (b"<html>Bad Request</html>", "HTTP 400"),
        (b"\x12\x02\xff\xfe", "HTTP 400"),
    ],
    ids=["json", "no text", "deep", "html", "not utf-8"],
)
def test_only_a_status_is_quoted_from_an_http_body(server, body, reason):
    server.respond = lambda _: Reply(body, 400)
    assert attempt(ENDPOINT=server.url)[1] == [(1, "it refused them", reason)]


@both_protocols
def test_a_warning_is_shown_once_and_loses_nothing(receiver, record, protocol):
    settings = receiver(protocol, lambda: partial("this endpoint is deprecated"))
    assert record(3, **settings) == [
        f"playhead: {settings['ENDPOINT']} accepted spans with a warning "
        "('this endpoint is deprecated'). The log is not affected."
    ]


@both_protocols
@pytest.mark.parametrize(("kind", "shown"), [("warning", 5), ("rejection", 1), ("failure", 1)])
def test_messages_that_always_differ_do_not_flood_the_log(receiver, record, protocol, kind, shown):
    numbers = itertools.count()

    def respond():
        text = f"request {next(numbers)}"
        return Status(message=text) if kind == "failure" else partial(text, int(kind != "warning"))

    assert len(record(8, **receiver(protocol, respond))) == shown


@both_protocols
@pytest.mark.parametrize("answer", [partial, lambda text: Status(message=text)])
def test_a_message_is_short_plain_and_without_credentials(receiver, record, protocol, answer):
    text = f"bad\r\n\x1b[2J\u202e key {TOKEN}, {TOKEN[:12]}..., ann:pw, YW5uOnB3 ".ljust(295, "x")
    settings = receiver(protocol, lambda: answer(text + TOKEN + "x" * 3000))
    [warning] = record(HEADERS=f"x-key={TOKEN},authorization=Basic YW5uOnB3", **settings)
    assert "key [REDACTED:credentials], [REDACTED:credentials]..., " in warning
    assert not any(secret in warning for secret in (TOKEN[:4], "ann", "pw", "YW5u", "\\"))
    assert warning.isprintable()
    assert len(warning) < 600


def test_credentials_in_the_url_and_of_the_proxy_are_not_echoed(server, monkeypatch):
    text = "ann pass/word in-the-path-1234 in-the-query bob hunter2 /v1/traces"
    server.respond = lambda _: Reply(Status(message=text).SerializeToString(), 401)
    monkeypatch.setenv("http_proxy", server.url.replace("//", "//bob:hunter2@"))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    url = server.url.replace("//", "//ann:pass%2Fword@") + "/in-the-path-1234?key=in-the-query"
    [(_, _, reason)] = attempt(ENDPOINT=url)[1]
    assert reason == f"HTTP 401: '{'[REDACTED:credentials] ' * 6}/v1/traces'"
