"""botocore, which is recorded through urllib3."""

import base64
import gzip
import io
import zlib

import boto3
import botocore.exceptions
import pytest
from botocore.config import Config

import playhead
from tests.integrations.clients import exchanges, noting, round_trip
from tests.integrations.tls import secure
from tests.support.replays import divergence
from tests.support.server import HangUp, Reply

pytestmark = pytest.mark.usefixtures("log")

SESSION = boto3.Session("unused", "unused", region_name="us-east-1")
OBJECT = {"Bucket": "bucket", "Key": "key"}


def agent(url, scenario, service="s3", verify=None, **settings):
    config = Config(**{"retries": {"total_max_attempts": 1}, **settings})
    client = SESSION.client(service, endpoint_url=url, config=config, verify=verify)
    return playhead.agent(name="agent")(lambda: scenario(client))


def with_checksum(body, **headers):
    checksum = base64.b64encode(zlib.crc32(body).to_bytes(4)).decode()
    return Reply(body, headers={"x-amz-checksum-crc32": checksum, **headers})


def test_an_aws_chunked_upload_is_matched_on_its_content(server):
    url, trusted = secure(server)  # Over plain HTTP it sends the checksum as a header instead.
    server.respond = lambda _: Reply(headers={"ETag": "1"})
    content = [b"first report"]

    def put(s3):
        return s3.put_object(**OBJECT, Body=io.BytesIO(content[-1]))["ETag"]

    program = agent(url, put, verify=trusted)

    assert round_trip(program, server) == "1"
    assert server.requests[0].headers["Content-Encoding"] == "aws-chunked"
    assert server.requests[0].body.startswith(b"c\r\nfirst report\r\n0\r\nx-amz-checksum-")
    assert [node.input["body"] for node in exchanges()] == ["first report"]
    content.append(b"other report")
    assert "{+other+}" in divergence(program)


def test_a_managed_upload_and_download_replay(server):
    server.respond = lambda request: b"" if request.method == "PUT" else b"report"

    def copy(s3):
        s3.upload_fileobj(io.BytesIO(b"report"), *OBJECT.values())
        s3.download_fileobj(*OBJECT.values(), target := io.BytesIO())
        return target.getvalue()

    assert round_trip(agent(server.url, copy), server) == b"report"
    assert len(exchanges()) == len(server.requests)


def test_a_streaming_body_reads_in_parts_and_passes_its_checksum(server):
    server.respond = lambda _: with_checksum(b"one\ntwo\nthree\n")

    def get(s3):
        got = s3.get_object(**OBJECT)
        got["Body"].set_socket_timeout(30)
        return got["ChecksumCRC32"], got["Body"].read(4), list(got["Body"].iter_lines())

    assert round_trip(agent(server.url, get), server)[1:] == (b"one\n", [b"two", b"three"])
    assert len(exchanges()) == 1


def test_an_object_that_was_redacted_does_not_fail_its_checksum(server):
    server.respond = lambda _: with_checksum(b"name\nsk-" + b"a1B2" * 12)
    program = agent(server.url, lambda s3: s3.get_object(**OBJECT)["Body"].read().split()[0])

    assert round_trip(program, server) == b"name"
    assert b"a1B2" not in exchanges()[0].body


def test_an_object_stored_compressed_comes_back_compressed(server):
    stored = gzip.compress(b"report")
    server.respond = lambda _: with_checksum(stored, **{"Content-Encoding": "gzip"})

    def get(s3):
        got = s3.get_object(**OBJECT)
        return got["ContentEncoding"], got["Body"].read()

    assert round_trip(agent(server.url, get), server) == ("gzip", stored)


def test_a_services_error_is_named_on_its_node(server):
    headers = {"x-amzn-ErrorType": "ValidationException:http://internal.example/coral/"}
    server.respond = lambda _: Reply({"message": "No such model."}, 400, headers)

    def converse(bedrock):
        seen = []
        with noting(bedrock.exceptions.ValidationException, seen):
            bedrock.converse(modelId="missing", messages=[])
        return seen

    round_trip(agent(server.url, converse, "bedrock-runtime"), server)

    [node] = exchanges()
    assert (node.kind, node.attributes["error.type"]) == ("llm", "ValidationException")


@pytest.mark.parametrize(
    "error",
    ["EndpointConnectionError", "ConnectionClosedError", "ReadTimeoutError", "IncompleteReadError"],
)
def test_a_failure_replays_as_botocores_own_error(server, hold, error):
    def respond(request):
        if error == "IncompleteReadError":
            return Reply(b"half", headers={"Content-Length": 8, "Connection": "close"})
        if error == "ReadTimeoutError":
            hold()
        raise HangUp

    def get(s3):
        seen = []
        with noting(getattr(botocore.exceptions, error), seen):
            list(s3.get_object(**OBJECT)["Body"])
        return seen

    server.respond = respond
    if error == "EndpointConnectionError":
        server.stop()
    timeout = 0.05 if error == "ReadTimeoutError" else 60

    round_trip(agent(server.url, get, read_timeout=timeout), server)

    assert len(exchanges()) == 1


def test_the_idempotency_tokens_that_botocore_makes_up_are_the_same_in_replay(server):
    server.respond = lambda _: {"QueryExecutionId": "query-1"}

    def query(athena):
        return [athena.start_query_execution(QueryString="select 1") for _ in range(2)]

    round_trip(agent(server.url, query, "athena"), server)

    assert len({request.json["ClientRequestToken"] for request in server.requests}) == 2
