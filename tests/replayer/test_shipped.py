"""Playhead's own spans, as they come back from a backend."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import playhead
import playhead_semconv as semconv
from playhead_exporter import otlp
from playhead_exporter.errors import PlayheadError
from tests.support.commands import command
from tests.support.traces import span, span_file


@playhead.tool
def shout(text):
    return text.upper()


@playhead.agent
def crier():
    return len(shout("news " * 20))


@pytest.fixture
def spans(log):
    crier()
    playhead.flush()
    command("export", "last", "--format", "otlp-json", "-o", "run.jsonl")
    return list(otlp.read_spans(Path("run.jsonl")))


def changed(spans, change):
    return span_file([replace(each, attributes=change(each.attributes)) for each in spans])


def test_a_cut_payload_is_named(spans):
    path = changed(spans, lambda stated: stated | {semconv.OUTPUT: stated[semconv.OUTPUT][:50]})
    with pytest.raises(PlayheadError, match=r"playhead\.output .*cut"):
        playhead.load(path)


def test_spans_without_content_are_shown_and_replay_names_the_setting(spans):
    def without_content(stated):
        gone = (semconv.INPUT, semconv.OUTPUT, "playhead.content.", "gen_ai.tool.call.")
        left = {key: each for key, each in stated.items() if not key.startswith(gone)}
        return left | {semconv.CONTENT_WITHHELD: "setting"}

    path = changed(spans, without_content)
    assert [run["name"] for run in json.loads(command("runs", "--log", path, "--json")[1])] == [
        "crier"
    ]
    shown = command("show", path)[1]
    assert "tool:shout#1" in shown
    assert "shipped without content: 2 nodes" in shown
    with pytest.raises(PlayheadError, match="Set PLAYHEAD_EXPORT_CONTENT=true"):
        playhead.replay(path)
    with pytest.raises(PlayheadError, match="Set PLAYHEAD_EXPORT_CONTENT=true"):
        command("serve", path, "--", "true")


def test_a_run_that_collect_redacted_says_so_and_has_no_digest(spans):
    path = changed(spans, lambda stated: stated | {semconv.REDACTED: ("email",)})
    assert "redacted by playhead collect: email" in command("show", path)[1]
    assert playhead.load(path).digest is None


def test_other_spans_in_a_run_of_playheads_are_left_out(spans):
    other = span(1, {semconv.RUN_ID: otlp.run_id_of(spans[0])})
    assert len(playhead.load(span_file([*spans, other])).nodes) == 2
