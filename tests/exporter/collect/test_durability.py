import errno
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import grpc
import httpx
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

import playhead_semconv as semconv
from playhead_exporter.collect import receiver
from playhead_exporter.log import Log, LogBusyError, erase, verify
from playhead_exporter.log.storage import append
from playhead_exporter.log.writer import Writer
from playhead_exporter.otlp import encode_data
from tests.exporter.collect.sending import (
    LOG,
    Process,
    client,
    collecting,
    request,
    span,
    stored,
    tally,
)

RUN = "ab" * 16


def node(number, state="returned", **attributes):
    stated = {semconv.RUN_ID: RUN, semconv.NODE_KIND: "agent", semconv.NODE_STATE: state}
    return span(number, attributes={**stated, semconv.INPUT: "null", **attributes})


class Held(Writer):
    """Commits wait until the test lets them."""

    def __init__(self):
        super().__init__(Path(LOG))
        self.entered, self.release = threading.Event(), threading.Event()

    def receive(self, arrivals):
        self.entered.set()
        assert self.release.wait(60)
        return super().receive(arrivals)


def until(condition):
    while not condition():
        threading.Event().wait(0.005)


def test_duplicates_are_dropped_in_a_request_between_transports_and_after_a_restart():
    with collecting() as server:
        server.send(span(1), span(2), span(1))
        server.call(span(2), span(3))
    with collecting() as server:
        assert server.send(span(3), span(1), span(4), span(4, trace=2)).rejected_spans == 0
        assert server.counters()["spans_duplicate_total"] == 2
    assert sorted(tally(stored()).values()) == [1] * 5
    assert verify(LOG).intact


def test_two_servers_on_one_log_store_each_span_once():
    batches = [[span(number, trace) for trace in (1, 2, 3)] for number in range(1, 13)]
    with collecting() as first, collecting() as second, ThreadPoolExecutor(6) as threads:
        jobs = [(server, batch) for batch in batches * 2 for server in (first, second)]
        random.Random(1).shuffle(jobs)
        list(threads.map(lambda job: job[0].send(*job[1]), jobs))
    assert tally(stored()) == tally(each for batch in batches for each in batch)
    assert verify(LOG).intact


@pytest.mark.parametrize("order", [1, -1])
def test_a_final_span_is_no_duplicate_of_its_opening_one(order):
    states = [node(1, "open"), node(1, "open", more="yes"), node(1)][::order]
    with collecting() as server:
        for each in states * 2:
            server.send(each)
    assert stored() == states
    log = Log.open(LOG)
    assert [run.status for run in log.runs(9)] == ["ok"]


def test_spans_of_a_program_that_repeats_its_ids_are_all_kept():
    again = replace(span(1), start_ns=50, end_ns=60)
    with collecting() as server:
        server.send(span(1), again, again)
    assert stored() == [span(1), again]


def test_a_copy_of_a_run_that_was_recorded_into_the_same_log_does_not_touch_it():
    Writer(Path(LOG)).append([encode_data(node(1))])
    with collecting() as server:
        server.send(node(1), node(2))
    log = Log.open(LOG)
    assert (log.read(RUN).origin, stored()) == ("recorded", [node(1)])


def test_spans_of_an_erased_run_are_rejected():
    with collecting() as server:
        server.send(span(1))
        erase(LOG, [span(1).trace_id])
        result = server.send(span(1), span(2), span(3, trace=2))
    assert (result.rejected_spans, "erased" in result.error_message) == (2, True)
    assert stored() == [span(3, trace=2)]


@pytest.mark.parametrize(
    "fault", [OSError(errno.ENOSPC, "No space left"), LogBusyError("It is held.")]
)
def test_a_failed_commit_is_retryable_and_its_spans_are_no_duplicates_later(fault, monkeypatch):
    def fail(*_):
        raise fault

    with collecting() as server:
        server.send(node(1, "open"), node(1, "open"))
        with monkeypatch.context() as patch:
            patch.setattr(append, "sign_note", fail)
            answer = server.post(request(node(1)))
            with pytest.raises(grpc.RpcError) as refused:
                server.call(node(1))
        assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")
        assert refused.value.code() is grpc.StatusCode.UNAVAILABLE
        details = dict(refused.value.trailing_metadata())["grpc-status-details-bin"]
        [detail] = Status.FromString(details).details
        assert RetryInfo.FromString(detail.value).retry_delay.seconds == 1
        assert client.get(f"{server.http}/healthz").status_code == 503
        server.send(node(1))
        assert client.get(f"{server.http}/healthz").status_code == 200
    assert stored() == [node(1, "open"), node(1)]


def test_a_full_queue_pushes_back_and_those_waiting_share_a_commit(monkeypatch):
    monkeypatch.setattr(receiver, "MAX_REQUESTS", 4)
    writer = Held()
    with collecting(writer) as server, ThreadPoolExecutor(4) as threads:
        sends = [threads.submit(server.send, span(1))]
        writer.entered.wait(60)
        sends += [threads.submit(server.send, span(number)) for number in (2, 3, 4)]
        until(lambda: server.counters()["queue_requests"] == 4)
        assert server.post(request(span(5))).status_code == 503
        with pytest.raises(grpc.RpcError) as refused:
            server.call(span(5))
        assert refused.value.code() is grpc.StatusCode.UNAVAILABLE
        assert not any(send.done() for send in sends)
        writer.release.set()
        assert [send.result().rejected_spans for send in sends] == [0] * 4
        assert server.counters()["commits_total"] < 4
    assert tally(stored()) == tally(map(span, (1, 2, 3, 4)))


def test_stopping_finishes_the_requests_under_way():
    writer = Held()

    def release_once_closed(server):
        with suppress(httpx.TransportError):
            until(lambda: client.get(f"{server.http}/healthz").status_code == 503)
        writer.release.set()

    with ThreadPoolExecutor(3) as threads:
        with collecting(writer) as server:
            sends = [threads.submit(server.send, span(1)), threads.submit(server.call, span(2))]
            until(lambda: server.counters()["queue_requests"] == 2)
            threads.submit(release_once_closed, server)
        assert [send.result().rejected_spans for send in sends] == [0, 0]
    assert tally(stored()) == tally([span(1), span(2)])


def test_killed_under_load_and_restarted_it_has_every_span_exactly_once():
    batches = [[span(number, trace) for number in range(1, 11)] for trace in range(1, 81)]
    acknowledged, servers, restarted = [], [], threading.Event()

    def deliver(index):
        transport = "call" if index % 4 == 0 else "send"
        try:
            getattr(servers[0], transport)(*batches[index])
            acknowledged.append(index)
        except (httpx.TransportError, grpc.RpcError):
            assert restarted.wait(60)
            getattr(servers[1], transport)(*batches[index])

    with Process("--http", "0", "--grpc", "0") as first, ThreadPoolExecutor(8) as threads:
        servers.append(first)
        sends = [threads.submit(deliver, index) for index in range(len(batches))]
        until(lambda: len(acknowledged) >= 16)
        first.end(signal.SIGKILL)
        promised = [each for index in list(acknowledged) for each in batches[index]]
        assert tally(promised) <= tally(stored())
        same = [url.partition("://")[2] for url in (first.http, first.grpc)]
        with Process("--http", same[0], "--grpc", same[1]) as second:
            servers.append(second)
            restarted.set()
            for send in sends:
                send.result()
            second.send(*promised)
            assert second.counters()["spans_duplicate_total"] >= len(promised)
            assert second.end()[0] == 0
    assert tally(stored()) == tally(each for batch in batches for each in batch)
    assert verify(LOG).intact
