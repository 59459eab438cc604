"""A program reads back from a framework's store what it read when it was recorded."""

import asyncio
import itertools

import pytest

import playhead
from playhead.recorder.run import Run
from tests.integrations.frameworks.stand_in import calls, script
from tests.support.replays import divergence, replayed

agents = pytest.importorskip("agents")

NOTE = {"role": "user", "content": "A note."}


@pytest.fixture
def chat(log, server):
    import openai

    async def chat(session, *tools):
        client = openai.AsyncOpenAI(base_url=server.url, api_key="unused")
        model = agents.OpenAIChatCompletionsModel("gpt-4o", client)
        agent = agents.Agent("support", model=model, tools=list(tools))
        return await agents.Runner.run(agent, "Hello.", session=session)

    server.respond = script("Hello.")
    return chat


def own_class(*bases):
    class Listed(*bases):
        session_settings = None

        def __init__(self, session_id):
            self.session_id, self._items = session_id, []

        async def get_items(self, limit=None):
            return list(self._items)

        async def add_items(self, items):
            self._items += items

        async def pop_item(self):
            return self._items.pop()

        async def clear_session(self):
            self._items.clear()

        def count(self):
            return len(self._items)

    return Listed


def in_a_run(function, *args):
    with playhead.run("chat"):
        return asyncio.run(function(*args))


@pytest.mark.parametrize("kind", ["file", "memory", "branching", "subclass", "protocol", "duck"])
def test_a_session_reads_back_as_it_did(chat, kind):
    from agents.extensions.memory import AdvancedSQLiteSession

    files = (f"chat-{number}.db" for number in itertools.count())
    make = {
        "file": lambda name: agents.SQLiteSession(name, next(files)),
        "memory": agents.SQLiteSession,
        "branching": lambda name: AdvancedSQLiteSession(
            session_id=name, db_path=next(files), create_tables=True
        ),
        "subclass": own_class(agents.memory.SessionABC),
        "protocol": own_class(agents.Session),
        "duck": own_class(),
    }[kind]

    async def program(name):
        await (session := make(name)).add_items([NOTE])
        result = await chat(session)
        seen = [len(await session.get_items()), (await session.pop_item())["role"]]
        if kind == "branching":
            await session.store_run_usage(result)
            seen += await session.get_session_usage(), await session.get_conversation_turns()
        if hasattr(session, "count"):
            seen.append(session.count())
        await session.clear_session()
        return *seen, await session.get_items()

    recorded = in_a_run(program, "alice")
    assert recorded[:2] == (3, "assistant")
    assert replayed(lambda: in_a_run(program, "alice")) == recorded
    assert "bob" in divergence(lambda: in_a_run(program, "bob"))


def test_a_programs_own_writes_leave_the_session_alone(chat):
    session = own_class(agents.memory.SessionABC)("alice")

    async def program():
        await session.clear_session()
        await chat(session)

    in_a_run(program)
    replayed(lambda: in_a_run(program))
    assert session.count() == 2


def test_what_a_stubbed_tool_put_in_a_session_is_read_back(chat, server):
    async def program():
        session = agents.SQLiteSession("alice")

        @agents.function_tool
        async def note() -> None:
            await session.add_items([NOTE])

        await chat(session, note)
        return NOTE in await session.get_items()

    server.respond = script(calls(("note", {})), "Noted.")
    assert in_a_run(program)
    assert replayed(lambda: in_a_run(program))


def test_a_hosted_conversation_gets_its_id(chat, server):
    import openai

    async def program():
        client = openai.AsyncOpenAI(base_url=server.url, api_key="unused")
        session = agents.OpenAIConversationsSession(openai_client=client)
        return await session.get_items(), session.session_id

    server.respond = lambda request: {"id": "conv_1", "data": [], "has_more": False}
    assert in_a_run(program) == replayed(lambda: in_a_run(program)) == ([], "conv_1")


def test_a_read_after_the_run_is_listed_as_unchecked(chat):
    async def program():
        await chat(session := agents.SQLiteSession("alice", "chat.db"))
        await session.get_items()

    asyncio.run(program())
    with playhead.replay("last") as replay:
        asyncio.run(program())
    assert any("outside the recorded run" in each for each in replay.report.unchecked)


def test_a_recording_of_format_1_replays_and_lists_its_reads(chat, monkeypatch):
    async def program():
        await chat(session := agents.SQLiteSession("alice", "chat.db"))
        await session.get_items()

    with monkeypatch.context() as patch:
        patch.setattr(Run.__init__, "__defaults__", (None, 1))
        in_a_run(program)
    with playhead.replay("last") as replay:
        in_a_run(program)
    assert (replay.recording.format, replay.result.digest) == (1, replay.recording.digest)
    assert any("session.get_items" in each for each in replay.report.unchecked)


def test_a_graphs_store_that_is_read_after_the_run_is_listed_as_unchecked(log):
    from langgraph.func import entrypoint
    from langgraph.store.memory import InMemoryStore

    def program():
        @entrypoint(store=(store := InMemoryStore()))
        def keep(text):
            store.put(("notes",), "first", {"text": text})

        keep.invoke("Hello.")
        store.get(("notes",), "first")

    program()
    with playhead.replay("last") as replay:
        program()
    assert any("state:store" in each for each in replay.report.unchecked)


def test_a_replay_does_not_clear_the_model_cache(log):
    from langchain_core.caches import InMemoryCache

    cache = InMemoryCache()
    program = playhead.agent(lambda: cache.clear(), name="tidy")
    program()
    cache.update("Hello.", "model", ["kept"])
    replayed(program)
    assert cache.lookup("Hello.", "model") == ["kept"]
