"""The page, in real Chromium."""

from pathlib import Path

from playwright.sync_api import expect

import playhead
from examples.forgery import forge
from playhead.admin import export
from playhead_exporter import SigningSpanExporter
from tests.support.commands import command
from tests.support.traces import span, span_file
from tests.view import hostile, shop
from tests.view.browsing import saved, served


def shows(page, selector, *texts):
    for text in texts:
        expect(page.locator(selector).first).to_contain_text(text)


def press(page, keys, arrives_at):
    for key in keys.split():
        page.keyboard.press(key)
    expect(page.locator(".envelope h2").first).to_have_text(arrives_at)


def test_a_derived_recording_does_not_look_like_a_run_that_happened(page, log, server):
    shop.record(server, total=4000)
    command("export", "last", "-o", "derived.playhead", "--redact", "email")
    with served("derived.playhead") as url:
        page.goto(url)
        shows(page, "button.standing", "Derived recording")
        expect(page.locator("button.standing")).to_have_attribute("data-tone", "warn")


def test_the_keyboard_steps_through_every_kind_of_envelope(page, log, server):
    run = shop.record(server, total=4000)
    with served("last") as url:
        page.goto(url)
        shows(page, ".envelope", shop.QUESTION, "at most 100 EURfailed", "Read the policy")
        shows(page, ".draws", "uuid.uuid4")
        expect(page.get_by_role("treeitem")).to_have_count(len(run.nodes))

        press(page, "j j ArrowDown", "retrieval:search_policy#1")
        expect(page.locator(".chunk .score")).to_have_text(["0.91", "0.74", "0.38"])
        press(page, "n", "tool:refund#1")
        shows(page, ".raised", "TimeoutError", "did not answer")
        press(page, "ArrowLeft ArrowLeft", "step:act#2")
        expect(page.get_by_role("treeitem")).to_have_count(len(run.nodes) - 2)

        press(page, "k", "llm#2")
        page.get_by_text("2 earlier messages").click()
        roles = ["system", "user", "assistant", "tool", "assistant"]
        expect(page.locator(".role")).to_have_text(roles)
        shows(page, ".result", "Result ofget_order", "desk lamp")
        shows(page, ".divider + .message", "The carrier confirms", "refund", "amount: 4000")
        page.get_by_role("tab", name="Attributes").click()
        shows(page, ".sections", "gen_ai.request.temperature: 0.2")

        page.wait_for_url("**/llm%232")
        page.reload()
        press(page, "", "llm#2")


def test_bars_follow_the_times_in_either_theme_and_a_narrow_window(page, log, server):
    run = shop.record(server)
    page.goto(saved("last"))
    expect(page.locator(".bar")).to_have_count(len(run.nodes))
    track, bar = (page.locator(x).last.bounding_box() for x in (".track", ".bar"))
    share = (run.nodes[-1].start_ns - run.root.start_ns) / (run.root.end_ns - run.root.start_ns)
    assert abs(bar["x"] - track["x"] - share * track["width"]) < 2

    light, dark = "rgb(247, 248, 250)", "rgb(14, 16, 21)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.keyboard.press("t")
    expect(page.locator("body")).to_have_css("background-color", light)

    page.set_viewport_size({"width": 380, "height": 700})
    assert page.locator("main").evaluate("main => main.scrollWidth") == 380


def test_runs_are_searched_and_two_open_at_their_first_difference(page, log, server):
    shop.record(server, total=40)
    shop.record(server, total=4000)
    for task in (1, 12):
        with playhead.run("nightly", tags={"task": task}):
            pass
    playhead.flush()
    with served() as url:
        page.goto(url)
        rows, search = page.locator(".listed"), page.get_by_role("searchbox")
        expect(rows).to_have_count(4)
        search.fill("task=1")
        expect(rows).to_have_count(1)
        search.fill("refund of 4000")
        search.press("Enter")
        shows(page, ".tally", "1 run with this text")
        search.fill("SUPPORT ok")
        for box in page.get_by_role("checkbox").all():
            box.check()
        page.get_by_role("button", name="Compare").click()

        shows(page, ".cause", "environment")
        expect(page.locator(".envelope h2")).to_have_text(["tool:get_order#1"] * 2)
        expect(page.locator("del, ins")).to_have_text(["40", "4000"])
        press(page, "n", "llm#2")


def test_recorded_text_stays_text(page, log):
    a, b = hostile.record("a"), hostile.record("b")

    def is_inert():
        text = page.locator("body").inner_text() + page.title()
        assert hostile.SPELT_OUT in text
        assert not set("\x1b\x07\x9b\u202e") & set(text)
        assert page.locator("img, b").count() == 0
        assert page.locator("script").count() == 2
        assert page.evaluate("window.pwned") is None

    url = saved(a, b)
    page.goto(url)
    shows(page, ".difference", "<b>[red]")
    is_inert()
    page.keyboard.press("r")
    shows(page, ".listed", hostile.SPELT_OUT)
    is_inert()
    page.locator(".listed a").first.click()
    for part in ".note", ".call", ".chunk", ".raised":
        shows(page, part, hostile.SPELT_OUT)
        is_inert()
        page.keyboard.press("j")
    shows(page, ".card", "__proto__:", f"2: {2**70}1: 40.0")


def test_the_policy_stops_a_saved_file_from_fetching(browser, log, server):
    page = browser.new_page()
    page.goto(saved(hostile.record("")))
    page.evaluate("url => fetch(url, {mode: 'no-cors'}).catch(() => {})", server.url)
    page.close()
    assert server.requests == []


def test_a_saved_replay_shows_the_source_of_each_node(page, log, server):
    run = shop.record(server)
    agent = shop.Shop(server)
    options = {"override": {"tool:refund#2": "Declined."}, "live": "retrieval", "match": "order"}
    with playhead.replay(run, **options) as replay:
        agent.support_agent(shop.QUESTION)
    export.save(replay.result, Path("result.jsonl"))
    page.goto(saved("result.jsonl"))
    sources = [node.source for node in replay.result.nodes]
    assert set(sources) == {"recorded", "live", "override", "stale"}
    expect(page.locator(".row .badge:last-child")).to_have_text(sources)
    shows(page, ".standing", "Unsigned")
    # The HTTP call below a stub has the recording's times, which must not stretch the timeline.
    expect(page.locator(".bar").first).to_have_css("left", "0px")


def test_the_verdict_claims_what_was_checked(page, log, monkeypatch, tmp_path):
    with playhead.run("payment") as run:
        playhead.note("amount", "forty")
    playhead.flush()
    command("export", "last", "-o", "run.playhead")
    key = command("keys")[1].split()[0]

    page.goto(saved("last"))
    shows(page, ".standing", "Signature verified", "as checked when this file was made")
    page.locator(".standing").click()
    expect(page.get_by_text("That the rest of the log is intact")).to_be_visible()

    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "someone else"))
    for ref in "last", "run.playhead":
        page.goto(saved(ref))
        shows(page, ".standing", "Untrusted signer")
    page.goto(saved("run.playhead", "--key", key))
    shows(page, ".standing", "Signature verified")
    Path("playhead.keys").write_text(f"revoked {key}\n")
    page.goto(saved("last"))
    shows(page, ".standing", "Revoked signer")

    with served(run.id) as url:
        forge(log / "log.db", b"forty", b"fifty")
        page.goto(url)
        shows(page, "main", "Tampered", "none of it is shown")
        expect(page.get_by_role("treeitem")).to_have_count(0)
        page.keyboard.press("r")
        page.get_by_role("button", name="Verify the log").click()
        shows(page, ".report", "Tampered")


def test_incomplete_erased_and_foreign_runs_and_an_empty_log_say_what_they_are(page, log):
    @playhead.tool
    def wait():
        playhead.flush()
        return saved("last")

    with playhead.run("slow") as run:
        url = wait()
    playhead.flush()
    page.goto(url)
    shows(page, ".summary", "incomplete", "It breaks off in tool:")
    shows(page, ".row:last-child", "unfinished")

    command("erase", run.id, "--yes")
    page.goto(saved(run.id))
    shows(page, "main", "This run was erased")

    said = {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "Is it raining?",
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": "It is dry.",
    }
    found = {
        "openinference.span.kind": "RETRIEVER",
        "retrieval.documents.0.document.content": "Sunny all day",
        "retrieval.documents.0.document.score": 0.5,
    }
    page.goto(saved(span_file([span(1), span(2, said), span(3, found)])))
    shows(page, ".summary", "Other instrumentation", "Unsigned")
    page.keyboard.press("j")
    expect(page.locator(".message .prose")).to_have_text(["Is it raining?", "It is dry."])
    page.keyboard.press("j")
    shows(page, ".chunk", "Sunny all day", "0.5")

    SigningSpanExporter("empty").export([])
    with served(logs=[Path("empty")]) as url:
        page.goto(url)
        shows(page, ".table", "No runs yet")


def test_a_run_of_5000_nodes_draws_only_the_rows_in_sight(page):
    tool = {"openinference.span.kind": "TOOL", "tool.name": "count"}
    spans = [span(1, name="long"), *(span(number, tool) for number in range(2, 5001))]
    with served(str(span_file(spans))) as url:
        page.goto(url)
        shows(page, ".summary", "5,000")
        press(page, "End", "tool:count#4999")
        expect(page.locator(".row[aria-selected=true]")).to_be_in_viewport()
        assert page.get_by_role("treeitem").count() < 60
        page.locator(".rows").evaluate("rows => rows.scrollTop = rows.scrollHeight / 2")
        page.get_by_text("#2505", exact=True).click()
        press(page, "", "tool:count#2505")
        page.get_by_role("searchbox").fill("#1234")
        press(page, "Enter", "tool:count#1234")
        expect(page.get_by_role("treeitem")).to_have_count(2)
