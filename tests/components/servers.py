"""Starts the real servers that the Makefile builds, on loopback, in the test's folder."""

import contextlib
import os
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

from tests.support.programs import PYTHON
from tests.support.shared import REPOSITORY

BUILT = REPOSITORY / ".components"
CONFIGS = REPOSITORY / "collector-config"
HERE = Path(__file__).parent
PATIENCE = 300
TOKEN = "a-token-for-these-tests-only"

_given = set()


def free_address():
    """An address that stays the same when its server is restarted."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        if address not in _given:
            _given.add(address)
            return address


def listens(address):
    host, port = address.split(":")
    with contextlib.suppress(OSError), socket.create_connection((host, int(port)), timeout=5):
        return True
    return False


def download(url):
    """The body at a URL, or None while there is none."""
    with contextlib.suppress(OSError), urllib.request.urlopen(url, timeout=30) as reply:
        return reply.read()
    return None


def built(name):
    if not (BUILT / name).exists():
        pytest.fail(f"{BUILT / name} is missing. Run these tests through `make`, which builds it.")
    return BUILT / name


class Service:
    """A process that can be killed and started again. Its output goes to `<name>.out`."""

    def __init__(self, name, command, environment, ready):
        self.name, self.command, self.ready = name, list(map(str, command)), ready
        self.environment = {key: str(value) for key, value in environment.items()}
        self.output = Path(f"{name}.out").absolute()
        self.process = None

    def start(self):
        # The developer's own settings would override the defaults that are under test.
        inherited = ("PATH", "HOME", "JAVA_HOME", "XDG_CONFIG_HOME", "TMPDIR")
        environment = {name: os.environ[name] for name in inherited if name in os.environ}
        with self.output.open("a") as file:
            self.process = subprocess.Popen(
                self.command, env=environment | self.environment, stdout=file, stderr=file
            )

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process = None

    def stop(self):
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(30)
        self.kill()

    def said(self):
        return f"{self.name} said:\n{self.output.read_text(errors='replace')[-3000:]}"


class Servers:
    """The services of one test."""

    def __init__(self):
        self.services = []

    def add(self, name, command, environment=None, ready=lambda: True):
        service = Service(name, command, environment or {}, ready)
        self.services.append(service)
        self.start(service)
        return service

    def start(self, service):
        service.start()
        self.until(service.ready, f"{service.name} to start")

    def until(self, condition, what, every=0.2):
        """Wait for a true value, and give it. A server that ends meanwhile fails the test."""
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            for each in self.services:
                if each.process and each.process.poll() is not None:
                    pytest.fail(f"While waiting for {what}, {each.name} ended. {each.said()}")
            if time.monotonic() > deadline:
                said = "\n".join(each.said() for each in self.services)
                pytest.fail(f"Waited {PATIENCE} s for {what}.\n{said}")
            time.sleep(every)
        return value

    def close(self):
        for each in reversed(self.services):
            if each.process:
                each.kill()

    def collect(self, log, **environment):
        """`playhead collect`, with the attributes `log`, `url` and `grpc`."""
        http, grpc = free_address(), free_address()
        command = [
            PYTHON,
            "-m",
            "playhead",
            "collect",
            "--log",
            log,
            "--http",
            http,
            "--grpc",
            grpc,
        ]
        service = self.add(log, command, environment, lambda: listens(http) and listens(grpc))
        service.log, service.url, service.grpc = log, f"http://{http}", grpc
        return service

    def collector(self, config, *arguments, name="collector", **environment):
        """The Collector on a shipped configuration. `endpoints` has a URL for each protocol."""
        grpc, http = free_address(), free_address()
        environment |= {"OTLP_GRPC_LISTEN": grpc, "OTLP_HTTP_LISTEN": http}
        command = [built("otelcol/otelcol"), "--config", CONFIGS / config, *arguments]
        receives = "OTLP_HTTP_LISTEN" in (CONFIGS / config).read_text()
        service = self.add(
            name, command, environment, lambda: not receives or (listens(grpc) and listens(http))
        )
        service.endpoints = {"grpc": f"http://{grpc}", "http/protobuf": f"http://{http}"}
        return service
