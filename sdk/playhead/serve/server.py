"""Runs an endpoint on a socket, and says how a client is to find it."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import secrets
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import playhead_semconv as semconv
from playhead.envelope.recording import Recording
from playhead.process import launch
from playhead.replayer.divergence import Divergence
from playhead.replayer.network.api_keys import PLACEHOLDER
from playhead.replayer.options import Options
from playhead.runtime import placeholder_env
from playhead.serve.endpoint import Endpoint
from playhead_exporter.http_server import Address, Server

# Every provider's is set, so that a call which was not recorded is refused here and goes nowhere.
_BASE_URLS = {
    "OPENAI_BASE_URL": "/v1",
    "OPENAI_API_BASE": "/v1",
    "AZURE_OPENAI_ENDPOINT": "",
    "ANTHROPIC_BASE_URL": "",
    "ANTHROPIC_BEDROCK_BASE_URL": "",
    "ANTHROPIC_VERTEX_BASE_URL": "/v1",
    "GOOGLE_GEMINI_BASE_URL": "",
    "GOOGLE_VERTEX_BASE_URL": "",
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "",
}
# They replace real keys too, so that a client which ignores its base URL is turned away.
_KEYS = ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
# Clients prefer these, or send them too. Setting one that was unset would change how they sign in.
_OTHER_KEYS = (
    "GOOGLE_API_KEY",
    "GOOGLE_GENERATIVE_AI_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "AZURE_API_KEY",
    "AZURE_OPENAI_AD_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
)


@dataclass(frozen=True)
class Listening:
    endpoint: Endpoint
    url: str
    variables: Mapping[str, str]


@contextlib.contextmanager
def listening(
    recording: Recording,
    options: Options,
    address: Address,
    on_divergence: Callable[[Divergence], None] = lambda _: None,
) -> Iterator[Listening]:
    """Off loopback the URL holds a secret, since a divergence quotes the recording."""
    secret = "" if address.is_loopback else secrets.token_hex(16)
    endpoint = Endpoint(recording, options, on_divergence, secret)
    with Server(address, endpoint.handle, refuse=endpoint.refuse) as server:
        reached = server.address
        if ipaddress.ip_address(reached.host).is_unspecified:
            reached = Address(port=reached.port)
        url = f"http://{reached}{endpoint.base}"
        try:
            yield Listening(endpoint, url, _variables(recording, url, reached.host))
        finally:
            endpoint.close()


def _variables(recording: Recording, url: str, host: str) -> dict[str, str]:
    variables = {name: url + path for name, path in _BASE_URLS.items()}
    variables |= dict.fromkeys((*_KEYS, *filter(os.environ.get, _OTHER_KEYS)), PLACEHOLDER)
    # The agent's tools may need its AWS credentials, so those that are set stay.
    if any(
        n.attributes.get(semconv.GEN_AI_PROVIDER_NAME) == "aws.bedrock" for n in recording.nodes
    ):
        unset = placeholder_env.placeholder_keys(None)
        variables |= {name: value for name, value in unset.items() if name.startswith("AWS_")}
    if any(name.lower() in ("http_proxy", "all_proxy") for name in os.environ):
        direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        listed = direct if direct == "*" else ",".join(filter(None, [direct, host]))
        variables |= dict.fromkeys(("NO_PROXY", "no_proxy"), listed)
    return variables


def run_command(command: Sequence[str], variables: Mapping[str, str], stdout: int | None) -> int:
    return launch.run(command, {**os.environ, **variables}, stdout)


def wait_for_signal(announce: Callable[[], None]) -> None:
    """Return at SIGINT or SIGTERM. `announce` is called once either would be caught."""
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        announce()
        # The signal may reach another thread, and then interrupts no wait of this one.
        while not stop.wait(0.2):
            pass
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
