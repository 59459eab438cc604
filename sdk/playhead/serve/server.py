"""Runs an endpoint on a socket, and builds the environment variables that point clients at it."""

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
from playhead.replayer.network.api_keys import AWS, PLACEHOLDER, PROVIDERS
from playhead.replayer.options import Options
from playhead.runtime import placeholder_env
from playhead.serve.endpoint import Endpoint
from playhead_exporter.http_server import Address, Server

# Every provider's base URL is set, so that a call which was not recorded goes nowhere else.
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


@dataclass(frozen=True)
class RunningEndpoint:
    endpoint: Endpoint
    url: str
    variables: Mapping[str, str]


@contextlib.contextmanager
def listening(
    recording: Recording,
    options: Options,
    address: Address,
    on_divergence: Callable[[Divergence], None] = lambda _: None,
) -> Iterator[RunningEndpoint]:
    """Serve a recording. Unless on loopback, the URL has a secret: errors quote recorded data."""
    secret = "" if address.is_loopback else secrets.token_hex(16)
    endpoint = Endpoint(recording, options, on_divergence, secret)
    with Server(address, endpoint.handle, refuse=endpoint.refuse) as server:
        reached = server.address
        if ipaddress.ip_address(reached.host).is_unspecified:
            reached = Address(port=reached.port)
        url = f"http://{reached}{endpoint.base}"
        try:
            yield RunningEndpoint(endpoint, url, _variables(recording, url, reached.host))
        finally:
            endpoint.close()


def _variables(recording: Recording, url: str, host: str) -> dict[str, str]:
    variables = {name: url + path for name, path in _BASE_URLS.items()}
    # Real keys are replaced too, so that a client which ignores its base URL is turned away.
    for provider in PROVIDERS:
        if provider is not AWS:  # The agent's tools may need its AWS access key.
            variables[provider.key] = PLACEHOLDER
        # Setting one of these that was unset would change how the client signs in.
        others = filter(os.environ.get, (*provider.alternatives, *provider.of_other_clients))
        variables |= dict.fromkeys(others, PLACEHOLDER)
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
    """Block until SIGINT or SIGTERM. `announce` is called once the handlers are installed."""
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
