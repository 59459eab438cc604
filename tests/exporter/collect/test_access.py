import socket
import ssl
from pathlib import Path

import grpc
import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

from playhead_exporter import PlayheadError
from playhead_exporter.collect import Access, Tls, read_token
from tests.exporter.collect.sending import LOG, PROTOBUF, client, collecting, request, span, stored
from tests.support.certificates import self_signed
from tests.support.commands import command

TOKEN = "f3a9c1d27be64058a1c7"


def certificate(name):
    files = Path(f"{name}.pem"), Path(f"{name}.key")
    for file, content in zip(files, self_signed(name), strict=True):
        file.write_bytes(content)
    return files


def test_only_the_right_token_gets_in():
    with collecting(access=Access(TOKEN)) as server:
        for given in "", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", TOKEN:
            answer = server.post(request(span(1)), {**PROTOBUF, "authorization": given})
            assert (answer.status_code, answer.headers["www-authenticate"]) == (401, "Bearer")
            with pytest.raises(grpc.RpcError) as refused:
                server.call(span(1), metadata=[("authorization", given)])
            assert refused.value.code() is grpc.StatusCode.UNAUTHENTICATED
        assert client.get(f"{server.http}/metrics").status_code == 401
        assert client.get(f"{server.http}/healthz").status_code == 200
        server.post(request(span(2)), {**PROTOBUF, "authorization": f"bearer {TOKEN}"})
        server.call(span(3), metadata=[("authorization", f"Bearer {TOKEN}")])
    assert stored() == [span(2), span(3)]


def test_the_token_comes_from_a_file_else_the_environment(monkeypatch):
    assert read_token(None) is None
    monkeypatch.setenv("PLAYHEAD_COLLECT_TOKEN", "other")
    assert read_token(None) == "other"
    for encoding in "utf-8", "utf-8-sig", "utf-16":
        Path("token").write_text(f"{TOKEN}\r\n", encoding)
        assert read_token(Path("token")) == TOKEN


@pytest.mark.parametrize("mutual", [False, True])
def test_tls_on_both_transports(mutual):
    own, senders = certificate("server"), certificate("sender")

    def over_http(url, number, identity):
        context = ssl.create_default_context(cafile=own[0])
        if identity:
            context.load_cert_chain(*identity)
        with httpx.Client(verify=context, trust_env=False) as secure:
            secure.post(f"{url}/v1/traces", content=request(span(number)), headers=PROTOBUF)

    def over_grpc(url, number, identity):
        files = [path.read_bytes() for path in (own[0], *reversed(identity))]
        with grpc.secure_channel(url[8:], grpc.ssl_channel_credentials(*files)) as channel:
            message = ExportTraceServiceRequest.FromString(request(span(number)))
            TraceServiceStub(channel).Export(message, timeout=60)

    with collecting(access=Access(tls=Tls(*own, senders[0] if mutual else None))) as server:
        with pytest.raises(httpx.TransportError):
            over_http(server.http.replace("https", "http"), 1, ())
        if mutual:
            with pytest.raises(httpx.TransportError):
                over_http(server.http, 1, ())
            with pytest.raises(grpc.RpcError):
                over_grpc(server.grpc, 1, ())
        over_http(server.http, 2, senders if mutual else ())
        over_grpc(server.grpc, 3, senders if mutual else ())
    assert stored() == [span(2), span(3)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--http 0.0.0.0:0", "not loopback.*PLAYHEAD_COLLECT_TOKEN"),
        ("--grpc [::]:0", "not loopback"),
        ("--http localhost", "not HOST:PORT"),
        ("--grpc 127.0.0.1:70000", "not HOST:PORT"),
        ("--http 0 --max-size lots", "--max-size"),
        ("--http 0 --token-file missing", "Cannot read the token file"),
        ("--http 0 --token-file empty", "holds no token"),
        ("--http 0 --tls-cert a.pem", "both --tls-cert and --tls-key"),
        ("--http 0 --tls-cert a.pem --tls-key missing", "Cannot read the TLS file"),
        ("--grpc 0 --tls-cert a.pem --tls-key b.key", "not a certificate and its key"),
        ("--http 0 --tls-cert a.pem --tls-key a.key --tls-client-ca empty", "no certificate"),
        ("--http 0 --redact emial", "Did you mean"),
        ("--http {taken}", "port is in use"),
        ("--http 0 --grpc {taken}", "port is in use"),
        ("--http {taken} --grpc {taken}", "cannot share"),
    ],
)
def test_a_wrong_setting_stops_it_with_a_remedy(arguments, message, monkeypatch):
    monkeypatch.setenv("GRPC_VERBOSITY", "NONE")
    Path("empty").touch(), certificate("a"), certificate("b")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        given = arguments.format(taken=taken.getsockname()[1]).split()
        with pytest.raises(PlayheadError, match=message):
            command("collect", "--log", LOG, *given)
