"""What the commands say of runs that were not recorded into a log of the user's own."""

from dataclasses import replace
from pathlib import Path

import pytest

import playhead
import playhead_semconv as semconv
from playhead_exporter import otlp
from playhead_exporter.errors import PlayheadError
from tests.exporter.collect.sending import LOG, collecting
from tests.support.commands import command


@playhead.agent
def greeter():
    return "Hello"


@pytest.fixture
def spans(log):
    greeter()
    Path("archive").mkdir()
    command("export", "last", "--format", "otlp-json", "-o", "archive/spans.json")
    return list(otlp.read_spans("archive/spans.json"))


@pytest.mark.parametrize("source", ["archive", "archive/spans.json"])
def test_span_files_are_called_unsigned(spans, source):
    with pytest.raises(PlayheadError, match=f"{source} holds spans, which are unsigned"):
        command("verify", source)
    assert f"The runs in {source} are unsigned." in command("runs", source)[1]
    assert "unsigned" not in command("runs")[1]


def test_export_says_when_it_has_no_content_to_write(spans):
    mark = {semconv.CONTENT_WITHHELD: "setting"}
    bare = [replace(each, attributes={**each.attributes, **mark}) for each in spans]
    otlp.write_spans(bare, Path("bare.json"), "otlp-json")

    def said(source):
        return command("export", source, "--format", "otlp-proto", "-o", "out")[1]

    assert "shipped without content" in said("bare.json")
    assert "content" not in said("archive/spans.json")


def test_a_received_run_gets_no_advice_to_trust_its_signer(spans):
    with collecting() as server:
        server.send(*spans)
    with pytest.raises(PlayheadError, match="was received by `playhead collect`") as refused:
        command("replay", "last", "--log", LOG)
    assert "playhead.keys" not in str(refused.value)
