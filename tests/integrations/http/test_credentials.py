"""Signing in is no part of a recording. Every endpoint here is the test's own server."""

import json
from datetime import UTC, datetime, timedelta

import boto3
import pytest
from botocore.credentials import DeferredRefreshableCredentials, SSOCredentialFetcher
from google.auth.transport.requests import AuthorizedSession
from google.oauth2.credentials import Credentials

import playhead
from tests.integrations.clients import exchanges, round_trip
from tests.support.replays import replayed
from tests.support.server import Server

pytestmark = pytest.mark.usefixtures("log")

LATER = datetime.now(UTC) + timedelta(hours=12)
KEYS = {
    "AccessKeyId": "issued-id",
    "SecretAccessKey": "issued-key",
    "SessionToken": "issued-token",
    "Expiration": LATER.isoformat(),
}


def issue(request):
    if request.path.startswith("/federation"):
        role = {name[0].lower() + name[1:]: value for name, value in KEYS.items()}
        return {"roleCredentials": {**role, "expiration": int(LATER.timestamp() * 1000)}}
    if b"AssumeRole" in request.body:
        xml = "".join(f"<{name}>{value}</{name}>" for name, value in KEYS.items())
        return f"<R><AssumeRoleResult><Credentials>{xml}</Credentials></AssumeRoleResult></R>"
    return {**KEYS, "Token": "issued-token", "access_token": "issued-id", "expires_in": 3600}


@pytest.fixture
def issuer(monkeypatch, tmp_path, server):
    server.respond = lambda _: b""
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    with Server(issue) as running:
        monkeypatch.setenv("AWS_ENDPOINT_URL", running.url)
        yield running


def aws_call(session, server):
    sqs = session.client("sqs", endpoint_url=server.url)
    return lambda: sqs.list_queues()["ResponseMetadata"]["HTTPStatusCode"]


def assumed_role(issuer, server, tmp_path):
    (tmp_path / "AWS_CONFIG_FILE").write_text(
        "[profile role]\nrole_arn = arn:aws:iam::123456789012:role/agent\nsource_profile = base\n"
        "[profile base]\naws_access_key_id = base\naws_secret_access_key = base\n"
    )
    return aws_call(boto3.Session(profile_name="role"), server)


def single_sign_on(issuer, server, tmp_path):
    session, token = boto3.Session(), {"accessToken": "signed-in", "expiresAt": LATER.isoformat()}
    fetcher = SSOCredentialFetcher(
        issuer.url,
        "us-east-1",
        "agent",
        "123456789012",
        session._session.create_client,
        {issuer.url: token}.get,
    )
    session._session._credentials = DeferredRefreshableCredentials(fetcher.fetch_credentials, "sso")
    return aws_call(session, server)


def google(issuer, server, tmp_path):
    session = AuthorizedSession(
        Credentials(None, "refresh", token_uri=issuer.url, client_id="id", client_secret="secret")
    )
    return lambda: session.get(server.url).status_code


@pytest.mark.parametrize("sign_in", [assumed_role, single_sign_on, google])
def test_a_replay_signs_in_with_placeholders_which_do_not_outlast_it(
    issuer, server, tmp_path, sign_in
):
    def fresh():
        return playhead.agent(name="agent")(sign_in(issuer, server, tmp_path))

    assert fresh()() == 200
    assert len(exchanges()) == len(issuer.requests) == 1

    program = fresh()
    assert replayed(program) == 200
    assert len(server.requests) == len(issuer.requests) == 1

    program()
    assert "issued-id" in server.requests[-1].headers["Authorization"]


@pytest.mark.parametrize("profile", [None, "plain"])
def test_credentials_from_a_container_are_not_missed_in_replay(
    issuer, server, monkeypatch, tmp_path, profile
):
    # A profile that is named makes botocore pass over the placeholder keys, and ask again.
    (tmp_path / "AWS_CONFIG_FILE").write_text("[profile plain]\n")
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{issuer.url}/credentials")
    program = playhead.agent(name="agent")(
        lambda: aws_call(boto3.Session(profile_name=profile), server)()
    )

    assert round_trip(program, server) == 200
    assert len(exchanges()) == len(issuer.requests) == 1


def test_a_live_call_signs_in_for_real_where_the_issuer_is_allowed(issuer, server, tmp_path):
    program = playhead.agent(name="agent")(lambda: google(issuer, server, tmp_path)())
    program()

    replayed(program, live="http", allow_hosts=f"127.0.0.1:{issuer.port}")

    assert [each.headers["Authorization"] for each in server.requests] == ["Bearer issued-id"] * 2


def test_an_agents_own_call_to_an_issuer_is_a_node(issuer):
    sts = boto3.Session("unused", "unused").client("sts")

    @playhead.agent
    def program():
        role = {"RoleArn": "arn:aws:iam::123456789012:role/agent", "RoleSessionName": "agent"}
        return sorted(sts.assume_role(**role)["Credentials"])

    assert round_trip(program, issuer) == sorted(KEYS)
    assert "AssumeRole" in json.dumps(exchanges()[0].input)
