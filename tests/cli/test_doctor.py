import json

import pytest

from playhead.runtime.hook_table import switches
from tests.support.commands import command


@pytest.fixture(autouse=True)
def _no_library_is_imported(monkeypatch):
    monkeypatch.setenv("PLAYHEAD_DISABLE", ",".join(switches()))


def test_it_names_the_backend_without_contacting_it(monkeypatch, server):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
    status, output = command("doctor")
    assert (status, f"Backend  {server.url} " in output, server.requests) == (0, True, [])


@pytest.mark.parametrize(
    "name", ["OTEL_EXPORTER_OTLP_PROTOCOL", "PLAYHEAD_PSEUDONYM_KEY", "PLAYHEAD_SIGNING_KEY"]
)
def test_what_would_stop_a_recording_is_a_problem(name, monkeypatch, server):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
    monkeypatch.setenv(name, "./wrong")
    status, output = command("doctor", "--json")
    (problem,) = json.loads(output)["problems"]
    assert (status, "wrong" in problem) == (1, True)
