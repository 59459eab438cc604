"""The `OTEL_EXPORTER_OTLP_*` variables, TLS, proxies, and receivers that hang up."""

import ssl
from pathlib import Path

import grpc
import pytest

import playhead
import playhead_semconv as semconv
from playhead_exporter.client.endpoint import PREFIX, endpoint_from
from tests.recorder.sinks.receivers import GrpcReceiver, HttpReceiver
from tests.support.certificates import self_signed
from tests.support.server import HangUp

echo = playhead.tool(lambda text: text, name="echo")


def variables(**given):
    return {PREFIX + name: value for name, value in given.items()}


@pytest.fixture
def setting(monkeypatch):
    return lambda **given: [monkeypatch.setenv(*each) for each in variables(**given).items()]


@pytest.mark.parametrize(
    ("given", "protocol", "url"),
    [
        ({"ENDPOINT": "http://h:4318"}, "http", "http://h:4318/v1/traces"),
        ({"ENDPOINT": "https://h/otel/"}, "http", "https://h/otel/v1/traces"),
        ({"ENDPOINT": "http://x", "TRACES_ENDPOINT": "http://h/in"}, "http", "http://h/in"),
        ({"ENDPOINT": "http://h", "TRACES_ENDPOINT": ""}, "http", "http://h/v1/traces"),
        ({"ENDPOINT": "http://[::1]:4317"}, "grpc", "http://[::1]:4317"),
        ({"ENDPOINT": "h:9"}, "grpc", "https://h:9"),
        ({"ENDPOINT": "h:9", "INSECURE": "TRUE"}, "grpc", "http://h:9"),
        (
            {"ENDPOINT": "http://h", "PROTOCOL": "http/protobuf", "TRACES_PROTOCOL": "grpc"},
            "grpc",
            "http://h",
        ),
    ],
)
def test_the_variables_name_an_endpoint(given, protocol, url):
    endpoint = endpoint_from(variables(**given))
    assert (endpoint.protocol, endpoint.url.geturl()) == (protocol, url)


def test_there_is_no_default_endpoint():
    given = variables(PROTOCOL="grpc", METRICS_ENDPOINT="http://h")
    assert endpoint_from({**given, "OTEL_TRACES_EXPORTER": "otlp"}) is None


@pytest.mark.parametrize(("text", "seconds"), [("", 10), ("5", 5), ("2500", 2.5), ("0", 3600)])
def test_a_timeout_is_in_milliseconds_unless_it_is_small(text, seconds):
    assert endpoint_from(variables(ENDPOINT="http://h", TIMEOUT=text)).timeout == seconds


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ENDPOINT", "ftp://127.0.0.1"),
        ("TRACES_ENDPOINT", "http://user:SECRET@127.0.0.1:port"),
        ("PROTOCOL", "thrift"),
        ("COMPRESSION", "zip"),
        ("TIMEOUT", "10s"),
        ("TIMEOUT", "-1"),
        ("HEADERS", "Authorization: SECRET"),
        ("HEADERS", "key=SECRET%0Amore"),
        ("CERTIFICATE", "absent.pem"),
        ("CLIENT_CERTIFICATE", "absent.pem"),
        ("CLIENT_KEY", "alone.pem"),
    ],
)
def test_a_wrong_variable_is_named_by_init_and_no_key_is_quoted(setting, backend, name, value):
    setting(**{"ENDPOINT": backend.url.replace("http", "https"), name: value})
    with pytest.raises(playhead.PlayheadError, match=PREFIX + name) as raised:
        playhead.init(strict=True)
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize("name", ["export", "export_content", "tracer_provider"])
def test_a_wrong_setting_is_named(name):
    with pytest.raises(playhead.PlayheadError, match=f"{name}= must be"):
        playhead.init(**{name: "maybe"})


@pytest.fixture
def pem():
    """A certificate for 127.0.0.1 and its key, which both ends use."""
    certificate, key = self_signed()
    Path("cert.pem").write_bytes(certificate)
    Path("key.pem").write_bytes(key)
    return certificate, key


def secure_receiver(protocol, pem):
    if protocol == "grpc":
        return GrpcReceiver(grpc.ssl_server_credentials([pem[::-1]], pem[0], True))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="cert.pem")
    context.load_cert_chain("cert.pem", "key.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    receiver = HttpReceiver()
    server, accept = receiver.server._http, receiver.server._http.get_request
    server.get_request = lambda: (context.wrap_socket(accept()[0], server_side=True), None)
    receiver.url = receiver.url.replace("http", "https")
    return receiver


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
@pytest.mark.parametrize("trusted", [True, False])
def test_spans_go_over_mutual_tls_to_a_trusted_server_alone(setting, pem, protocol, trusted):
    receiver = secure_receiver(protocol, pem)
    setting(ENDPOINT=receiver.url, PROTOCOL=protocol, CERTIFICATE="cert.pem" if trusted else "")
    setting(CLIENT_CERTIFICATE="cert.pem", CLIENT_KEY="key.pem")
    playhead.init()
    echo("hi")
    playhead.flush()
    receiver.stop()
    assert len(receiver.spans) == trusted


def test_a_proxy_is_used_and_a_user_in_the_url_signs_in(backend, setting, server, monkeypatch):
    setting(ENDPOINT=server.url.replace("//", "//ann:pw@"), COMPRESSION="deflate")
    monkeypatch.setenv("http_proxy", backend.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    playhead.init()
    echo("hi")
    playhead.flush()
    assert (len(backend.spans), server.requests) == (1, [])
    assert backend.server.requests[0].path == f"{server.url}/v1/traces"
    assert backend.headers[0]["authorization"] == "Basic YW5uOnB3"


def test_a_receiver_that_hangs_up_on_a_large_span_still_gets_the_rest(backend):
    respond = backend.server.respond

    def hang_up_on_large(request):
        if len(request.body) > 1 << 20:
            raise HangUp
        return respond(request)

    backend.server.respond = hang_up_on_large
    playhead.init(export_content=True)
    echo("x " * 300_000)
    echo("small")
    playhead.flush()
    assert [span.attributes.get(semconv.CONTENT_WITHHELD) for span in backend.spans] == [
        "size",
        None,
    ]
