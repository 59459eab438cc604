"""Hooks on psycopg 3's pipeline mode, which `executemany` uses too.

A statement's node starts when it is sent, and ends when the program asks for results, even if its
own came earlier. So the order of events does not depend on the network. An error is the exception:
psycopg raises it as soon as it comes, and the last statement that was sent says so.
"""

from __future__ import annotations

import contextlib
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.integrations.databases.postgres.libpq import answers, statements
from playhead.integrations.databases.postgres.libpq import psycopg_connections as connections
from playhead.integrations.databases.postgres.libpq.answers import Answer
from playhead.integrations.databases.postgres.libpq.psycopg_connections import (
    InFlight,
    PsycopgStandIn,
    driver,
)
from playhead.integrations.databases.postgres.libpq.stand_in import Steps

_FAILED = (7, 11)  # FATAL_ERROR and PIPELINE_ABORTED


def install(patches: Patches, psycopg: ModuleType) -> None:
    pipeline = psycopg.Pipeline.__base__
    for name in ("_sync_gen", "_exit_gen", "_fetch_gen"):
        patches.around(pipeline, name)(_ask_for_results)
    patches.around(pipeline, "_communicate_gen")(_communicate)
    patches.around(pipeline, "_process_results")(_process_results)


def _process_results(original: Any, pipeline: Any, queued: Any, results: Any) -> None:
    """Give results to their statement. An error in preparing it comes before its own result."""
    in_flight = connections.in_flight_on(pipeline._conn)
    if in_flight is None or not in_flight.statements or connections.stand_in_of(pipeline._conn):
        original(pipeline, queued, results)
        return
    statement = in_flight.statements[0]
    in_flight.results_so_far += 1
    if in_flight.results_so_far == statement.position:
        in_flight.answered.append(in_flight.statements.popleft())
        statement.outcome = connections.outcome_of(pipeline.pgconn, results, in_flight)
        in_flight.notices = []
    try:
        original(pipeline, queued, results)
    except driver().Error as error:
        if statement.error is None and results[-1].status in _FAILED:
            statement.error = error
        raise


def _ask_for_results(original: Any, pipeline: Any, **options: Any) -> Steps[Any]:
    connection, steps = pipeline._conn, original(pipeline, **options)
    found = connections.stand_in_of(connection)
    in_flight = found.in_flight if found else connections.recorded_on(connection)
    if in_flight.is_syncing:
        return (yield from steps)
    in_flight.is_syncing, in_flight.was_interrupted = True, False
    try:
        yield from _serve(found, steps) if found else _record(connection, in_flight, steps)
    finally:
        in_flight.is_syncing = False


def _record(connection: Any, in_flight: InFlight, steps: Steps[None]) -> Steps[None]:
    try:
        yield from steps
    except Exception as error:
        taken = in_flight.take_all()
        is_explained = in_flight.was_interrupted or any(
            each.error or not each.outcome for each in taken
        )
        for statement in taken:
            statement.end(error, connection_lost=connection.closed)
        if not is_explained and isinstance(error, driver().Error):
            statements.record_failure("SYNC", error, connection_lost=connection.closed)
        raise
    answered, in_flight.answered = in_flight.answered, []
    for statement in answered:
        statement.end()


def _serve(found: PsycopgStandIn, steps: Steps[None]) -> Steps[None]:
    """Hand the responder the answer to each statement that was sent, then let the driver fetch."""
    sent, given = found.in_flight.take_all(), found.responder.answers
    error: Exception | None = None
    for at, statement in enumerate(sent):
        if error is not None and found.is_live(statement):
            statement.perform = _abort
        try:
            answer = yield from found.answer(statement)
        except BaseException as interruption:
            for later in sent[at + 1 :]:
                later.end(interruption)
            given.extend([Answer(error=RuntimeError("interrupted"))] * (len(sent) - at))
            with contextlib.suppress(driver().Error):
                yield from steps
            raise
        given.append(answer)
        error = error or answer.error
    try:
        yield from steps
    except driver().Error as built:
        raise answers.as_recorded(built, error) from None
    if (failed := statements.recorded_failure("SYNC")) is not None:
        found.raise_error((yield from found.serve(failed)))


def _abort(_: Any) -> Any:
    raise driver().errors.PipelineAborted("pipeline aborted")


def _communicate(original: Any, pipeline: Any) -> Steps[None]:
    connection = pipeline._conn
    found, in_flight = connections.stand_in_of(connection), connections.in_flight_on(connection)
    try:
        yield from original(pipeline)
    except Exception as error:
        if in_flight is not None and not (found or in_flight.is_syncing):
            _end_early(in_flight, error, is_lost=connection.closed)
        raise
    if found and found.in_flight.statements and not found.in_flight.is_syncing:
        node = found.in_flight.statements[-1].node
        if getattr(node and node.stub and node.stub.first_error(), "raised_early", False):
            yield from pipeline._fetch_gen(flush=True)


def _end_early(in_flight: InFlight, error: Exception, *, is_lost: bool) -> None:
    """End all nodes. The server skips the statements that follow one that failed."""
    taken = in_flight.take_all()
    for statement in taken:
        statement.end(error, connection_lost=is_lost, raised_early=statement is taken[-1])
        if statement.error is not None:
            error = driver().errors.PipelineAborted("pipeline aborted")
