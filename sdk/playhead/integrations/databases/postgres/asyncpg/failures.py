"""Handles the steps that are nodes only if they fail, such as connecting and preparing.

Whether the driver takes such a step depends on its pools and caches, which differ in a replay.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from playhead.boundary import seam, waits
from playhead.boundary.database import QueryResult
from playhead.boundary.scope import Scope
from playhead.integrations.databases.postgres.asyncpg.statements import describe
from playhead.integrations.databases.scopes import is_replay


def numbered(scope: Scope, text: str) -> str:
    """Add its count to the text of a step that the program takes equally often in a replay."""
    return text if scope.node is None else scope.node.numbered(f"{text} ")


def record(text: str, error: Exception) -> None:
    """Make a node for a step that has just failed."""
    if (node := seam.enter(describe(text))) is not None:
        node.begin()
        waits.end(node, error=error)


def is_next(scope: Scope, text: str) -> bool:
    """Return whether this is a replay, in whose recording this step failed here."""
    return is_replay(scope) and scope.next_call_failed(describe(text))


async def step(
    scope: Scope,
    text: str,
    take: Callable[[], Awaitable[Any]],
    errors: type[Exception] = Exception,
) -> Any:
    """Return `await take()`. Record it if it raises one of `errors`, and raise that in a replay."""
    if is_next(scope, text):
        await seam.across(describe(text), _succeed)
    try:
        return await take()
    except errors as error:
        if not is_replay(scope):
            record(text, error)
        raise


async def _succeed() -> QueryResult:
    return QueryResult(0, dict)  # The step is live, and its statement will meet the real error.
