"""LangGraph's checkpointer and store on PostgreSQL."""

import asyncio
import contextlib
import operator
from typing import Annotated, TypedDict

import psycopg_pool
import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.store.postgres import AsyncPostgresStore, PostgresStore

import playhead
from tests.support.replays import replayed

AUTOCOMMIT = {"kwargs": {"autocommit": True}, "min_size": 1}


class Chat(TypedDict):
    said: Annotated[list[str], operator.add]


def graph(step, saver, store):
    builder = StateGraph(Chat).add_node("answer", step).add_edge(START, "answer")
    return builder.compile(checkpointer=saver, store=store)


def chat(url, pooled, config):
    def answer(state):
        get_store().put(("turns",), "last", {"count": len(state["said"])})
        return {"said": [f"turn {get_store().get(('turns',), 'last').value['count']}"]}

    with playhead.run("chat"), contextlib.ExitStack() as stack:
        if pooled:
            pool = stack.enter_context(psycopg_pool.ConnectionPool(url, open=False, **AUTOCOMMIT))
            parts = PostgresSaver(pool), PostgresStore(pool)
        else:
            kinds = PostgresSaver, PostgresStore
            parts = [stack.enter_context(each.from_conn_string(url)) for each in kinds]
        for each in parts:
            each.setup()
        return graph(answer, *parts).invoke({"said": ["hello"]}, config)["said"]


def async_chat(url, pooled, config):
    async def answer(state):
        await get_store().aput(("turns",), "last", {"count": len(state["said"])})
        return {"said": [f"turn {(await get_store().aget(('turns',), 'last')).value['count']}"]}

    async def main():
        async with contextlib.AsyncExitStack() as stack:
            enter = stack.enter_async_context
            if pooled:
                pool = await enter(psycopg_pool.AsyncConnectionPool(url, open=False, **AUTOCOMMIT))
                parts = AsyncPostgresSaver(pool), AsyncPostgresStore(pool)
            else:
                kinds = AsyncPostgresSaver, AsyncPostgresStore
                parts = [await enter(each.from_conn_string(url)) for each in kinds]
            for each in parts:
                await each.setup()
            return (await graph(answer, *parts).ainvoke({"said": ["hello"]}, config))["said"]

    with playhead.run("chat"):
        return asyncio.run(main())


@pytest.mark.parametrize("pooled", [False, True], ids=["connection", "pool"])
@pytest.mark.parametrize("turn", [chat, async_chat])
def test_a_later_turn_replays_with_no_server_and_is_stored_once(log, postgres, turn, pooled):
    config = {"configurable": {"thread_id": f"{turn.__name__} {pooled}"}}
    turn(postgres.url, pooled, config)
    said = turn(postgres.url, pooled, config)
    assert said == ["hello", "turn 1", "hello", "turn 3"]

    recording = playhead.load("last")
    assert recording.unsupported == ()
    assert len(recording.select("state")) == 3
    assert all("migrations" in node.name for node in recording.select("db"))
    nowhere = f"host={postgres.folder}/none"
    assert replayed(lambda: turn(nowhere, pooled, config)) == said
