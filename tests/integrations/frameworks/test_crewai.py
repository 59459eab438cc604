"""CrewAI, in the environment that `make test-crewai` makes."""

import asyncio
import contextlib
import functools
import itertools
import json
import sys
from pathlib import Path

import pytest

import playhead
from tests.integrations.frameworks import test_mcp_shop
from tests.integrations.frameworks.example_program import check_example
from tests.integrations.frameworks.stand_in import calls, reply, script
from tests.support.replays import divergence, replayed

pytestmark = [pytest.mark.crewai, pytest.mark.filterwarnings("ignore::DeprecationWarning")]

REFUND = calls(("refund", {"amount": 40}))


@pytest.fixture(autouse=True)
def crewai(config, tmp_path, monkeypatch, server):
    for name, value in {
        "CREWAI_DISABLE_TELEMETRY": "true",
        "CREWAI_DISABLE_TRACKING": "true",
        "CREWAI_DISABLE_VERSION_CHECK": "true",
        "CREWAI_TRACING_ENABLED": "false",
        "CREWAI_TESTING": "true",  # Or a first run asks whether to show its trace.
        "CREWAI_STORAGE_DIR": str(tmp_path / "storage"),
        "HOME": str(tmp_path / "home"),
        "XDG_DATA_HOME": str(tmp_path / "data"),
        "OPENAI_API_KEY": "unused",
        "OPENAI_BASE_URL": f"{server.url}/v1",
    }.items():
        monkeypatch.setenv(name, value)
    import crewai

    return crewai


@pytest.fixture
def effects():
    return []


@pytest.fixture
def refund(crewai, effects):
    from crewai.tools import tool

    @tool
    def refund(amount: int) -> str:
        """Refund an amount."""
        effects.append(amount)
        if amount < 0:
            raise ValueError("a refund cannot be negative")
        return f"Refunded {amount}."

    return refund


def agent(role="Support", **options):
    from crewai import Agent

    return Agent(role=role, goal="Help", backstory="Kind.", **{"llm": "gpt-4o", **options})


def crew(*agents, task=None, **options):
    from crewai import Crew, Task

    stated = {"description": "Settle it.", "expected_output": "A reply", "agent": agents[0]}
    return Crew(agents=list(agents), tasks=[Task(**stated, **(task or {}))], **options)


def one_run(function):
    @functools.wraps(function)
    def run():
        with playhead.run("support"):
            return function()

    return run


def tree():
    """Each node as `parent > node`."""
    nodes = playhead.load("last").nodes
    names = {n.id: n.kind if n.kind == "llm" else f"{n.kind}:{n.name}" for n in nodes}
    return [f"{names[node.parent_id]} > {names[node.id]}" for node in nodes[1:]]


def round_trip(program, effects):
    """Record twice, to equal digests, and replay with no effect. Gives the result."""
    program()
    first = playhead.load("last")
    effects.clear()
    recorded = program()
    assert playhead.load("last").digest == first.digest
    done = effects.copy()
    assert replayed(program) == recorded
    assert effects == done
    return recorded


def test_the_example_replays_under_the_commands(server):
    server.respond = script(
        calls(("find_order", {"order": "A-1042"})),
        calls(("refund", {"order": "A-1042", "amount": 40})),
        "Refunded.",
    )
    recording = check_example("crewai_agent.py", server)
    assert recording.select("tool:refund")[0].input == {"order": "A-1042", "amount": 40}


@pytest.mark.parametrize("start", ["kickoff", "akickoff", "kickoff_async"])
def test_a_crew_is_a_tree_and_replays_with_its_usage(log, server, refund, effects, start):
    def support():
        output = getattr(crew(agent(tools=[refund])), start)()
        output = output if start == "kickoff" else asyncio.run(output)
        return output.raw, output.token_usage

    server.respond = script(REFUND, "Done.")
    assert round_trip(support, effects)[1].total_tokens == 28
    assert tree() == [
        "agent:crew > step:task",
        "step:task > agent:Support",
        "agent:Support > llm",
        "agent:Support > tool:refund",
        "agent:Support > llm",
    ]
    replayed(support, live="tool:refund")
    assert effects == [40, 40]


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_an_agent_without_a_crew_is_one_node(log, server, refund, effects, in_a_loop):
    async def awaited():
        return await agent(tools=[refund]).kickoff("Hello")

    def support():
        return (asyncio.run(awaited()) if in_a_loop else agent(tools=[refund]).kickoff("Hello")).raw

    server.respond = script(REFUND, "Done.")
    assert round_trip(support, effects) == "Done."
    assert len(playhead.load("last").select("agent")) == 1


def test_parallel_calls_and_a_tool_that_raises(log, server, refund, effects):
    server.respond = script(calls(*(("refund", {"amount": n}) for n in (1, -2, 3))), "Done.")
    assert round_trip(lambda: crew(agent(tools=[refund])).kickoff().raw, effects) == "Done."
    assert sorted(effects) == [-2, 1, 3]
    assert sum(node.failed for node in playhead.load("last").select("tool")) == 1


def test_tools_called_in_the_text_format_are_stubbed(log, server, refund, effects, monkeypatch):
    from crewai import LLM

    monkeypatch.setattr(type(LLM("gpt-4o")), "supports_function_calling", lambda self: False)
    action = 'Thought: pay\nAction: refund\nAction Input: {"amount": 40}'
    server.respond = script(action, "Final Answer: Done.")
    assert round_trip(lambda: crew(agent(tools=[refund])).kickoff().raw, effects) == "Done."
    assert [node.input for node in playhead.load("last").select("tool")] == [{"amount": 40}]


def test_no_way_into_a_tool_runs_it_and_each_use_is_counted(log, effects):
    from crewai.tools import BaseTool

    class Paying:
        def _run(self, amount: int) -> int:
            effects.append(amount)
            return amount

    class Refund(Paying, BaseTool):
        name: str = "refund"
        description: str = "Refund an amount."

        async def _arun(self, amount: int) -> int:
            return self._run(amount)

    class Audited(Refund):
        def run(self, **arguments):
            effects.append("audit")
            return super().run(**arguments)

    @one_run
    def support():
        tool, audited = Refund(max_usage_count=4), Audited()
        results = [tool.run(1), tool._run(2), asyncio.run(tool.arun(amount=3))]
        with pytest.raises(ValueError, match="validation failed"):
            tool.run(amount="much")
        structured = tool.to_structured_tool()
        results += [
            structured.invoke({"amount": 4}),
            asyncio.run(structured.ainvoke({"amount": 5})),
        ]
        results += [tool.run(amount=6), audited.run(amount=7)]
        return results, tool.current_usage_count, audited.current_usage_count

    assert round_trip(support, effects)[1:] == (4, 1)
    assert effects == [1, 2, 3, 4, 5, "audit", 7]
    assert tree() == ["agent:support > tool:refund"] * 8


def test_a_marked_function_keeps_its_schema_and_is_one_node(log, effects):
    from crewai.tools import tool

    def refund(amount: int, reason: str = "broken") -> int:
        """Refund an amount."""
        effects.append(amount)
        return amount

    marked = tool(playhead.tool(refund))
    assert marked.args_schema.model_json_schema() == tool(refund).args_schema.model_json_schema()
    assert round_trip(one_run(lambda: marked.run(amount=4)), effects) == 4
    assert tree() == ["agent:support > tool:refund"]


@pytest.mark.parametrize("wanted", [None, 1], ids=["whole", "left early"])
def test_a_streamed_crew_replays(log, server, refund, effects, wanted):
    @one_run
    def support():
        with contextlib.closing(crew(agent(tools=[refund]), stream=True).kickoff()) as stream:
            return [chunk.content for chunk in itertools.islice(stream, wanted)]

    server.respond = script(REFUND, "All done.")
    recorded = support()
    assert recorded
    done = effects.copy()
    assert replayed(support) == recorded
    assert effects == done


def test_structured_output_comes_back_as_the_model(log, server, effects):
    from pydantic import BaseModel

    class Verdict(BaseModel):
        amount: int

    server.respond = script('{"amount": 40}')
    task = {"output_pydantic": Verdict}
    verdict = round_trip(lambda: crew(agent(), task=task).kickoff().pydantic, effects)
    assert verdict == Verdict(amount=40)


def test_delegation_runs_the_coworker_and_stubs_its_tools(log, server, refund, effects):
    def support():
        output = crew(agent(allow_delegation=True), agent("Cashier", tools=[refund])).kickoff()
        return output.raw, output.token_usage

    asked = {"task": "Refund.", "context": "A lamp.", "coworker": "Cashier"}
    server.respond = script(calls(("delegate_work_to_coworker", asked)), REFUND, "Paid.", "Done.")
    assert round_trip(support, effects)[0] == "Done."
    assert "step:Delegate work to coworker > agent:Cashier" in tree()
    assert "agent:Cashier > tool:refund" in tree()


def test_tasks_that_run_side_by_side_replay(log, server, refund, effects):
    from crewai import Crew, Task

    def support():
        tasks = [
            Task(
                description=f"Refund {n} EUR.",
                expected_output="A reply",
                agent=agent(f"Cashier {n}", tools=[refund]),
                async_execution=n < 3,
            )
            for n in (1, 2, 3)
        ]
        return Crew(agents=[task.agent for task in tasks], tasks=tasks).kickoff().raw

    def respond(request):
        answered = any(message["role"] == "tool" for message in request.json["messages"])
        return reply(request, "Done." if answered else REFUND)

    server.respond = respond
    assert round_trip(support, effects) == "Done."
    assert effects == [40] * 3
    assert tree().count("agent:crew > step:task") == 3


def test_a_crew_with_memory_replays(log, server):
    @one_run
    def support():
        return crew(agent(), memory=True).kickoff().raw

    # One answer that fits each of the questions that memory asks of the model.
    answer = {"memories": ["The lamp broke."], "suggested_scope": "/", "importance": 0.5}
    server.respond = with_embeddings(json.dumps(answer))
    recorded = support()
    assert playhead.load("last").select("state:memory.remember")
    assert replayed(support) == recorded


def test_an_agent_inside_a_tool_is_stubbed_with_it(log, server, refund, effects):
    from crewai.tools import tool

    @tool
    def cashier(wish: str) -> str:
        """Ask the cashier."""
        return agent("Cashier", tools=[refund]).kickoff(wish).raw

    def support():
        return crew(agent(tools=[cashier])).kickoff().raw

    server.respond = script(calls(("cashier", {"wish": "Refund."})), REFUND, "Paid.", "Done.")
    assert round_trip(support, effects) == replayed(support, live="tool:cashier") == "Done."
    assert effects == [40]


def with_embeddings(*turns):
    chat = script(*turns)

    def respond(request):
        if not request.path.endswith("embeddings"):
            return chat(request)
        texts = request.json["input"]
        count = 1 if isinstance(texts, str) else len(texts)
        data = [{"index": n, "embedding": [1.0] + [0.0] * 1535} for n in range(count)]
        return {"data": data, "model": "m", "usage": {"prompt_tokens": 1, "total_tokens": 1}}

    return respond


def test_knowledge_is_a_retrieval_with_its_chunks(log, server, effects):
    from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource

    @one_run
    def support():
        policy = StringKnowledgeSource(content="Refunds within 30 days.")
        return crew(agent(), knowledge_sources=[policy]).kickoff().raw

    server.respond = with_embeddings("refund policy", "Within 30 days.")
    assert support() == replayed(support)  # Recorded with a new store, which now exists.
    assert round_trip(support, effects) == "Within 30 days."
    (search,) = playhead.load("last").select("retrieval")
    assert search.attributes["gen_ai.data_source.id"] == "crew"
    assert search.output[0]["content"] == "Refunds within 30 days."
    assert {"id", "score"} <= set(search.output[0])


def test_memory_is_neither_read_nor_written_in_replay(log, server, tmp_path):
    from crewai.memory.unified_memory import Memory

    memory = Memory(storage=str(tmp_path / "memory"))

    @one_run
    def support():
        memory.remember("The lamp broke.", scope="/", categories=["orders"], importance=0.5)
        return [match.record.content for match in memory.recall("lamp", depth="shallow")]

    server.respond = with_embeddings("{}")
    assert support() == ["The lamp broke."]
    memory.reset()
    assert replayed(support) == ["The lamp broke."]
    assert memory.list_records() == []


def test_a_program_reads_back_what_it_put_in_memory(log, server, tmp_path):
    from crewai.memory.unified_memory import Memory

    memory = Memory(storage=str(tmp_path / "memory"))

    @one_run
    def support():
        memory.reset()
        kept = memory.remember("It broke.", scope="/lamps", categories=["orders"], importance=0.5)
        memory.update(kept.id, importance=0.9)
        found = [(each.content, each.importance) for each in memory.list_records()]
        count = memory.scope("/lamps").info().record_count
        return found, count, memory.list_scopes(), memory.list_categories(), memory.tree()

    server.respond = with_embeddings("{}")
    recorded = support()
    assert recorded[:2] == ([("It broke.", 0.9)], 1)
    run = playhead.load("last")
    memory.reset()
    memory.remember("Later.", scope="/", categories=["orders"], importance=0.5)
    assert replayed(support, run.id) == recorded
    assert [each.content for each in memory.list_records()] == ["Later."]


def test_a_flows_steps_hold_its_state(log, refund, effects):
    from crewai.flow.flow import Flow, listen, start

    class Refunding(Flow):
        @start()
        def decide(self):
            self.state["amount"] = amount
            return "agreed"

        @listen(decide)
        def pay(self, decision):
            return refund.run(amount=self.state["amount"])

    amount = 40
    assert round_trip(lambda: Refunding().kickoff(), effects) == "Refunded 40."
    decide, pay = playhead.load("last").select("step")
    assert decide.output == {"result": "agreed", "state": {"amount": 40}}
    assert pay.input == {"state": {"amount": 40}, "arguments": ["agreed"]}
    amount = 41
    assert "state.amount" in divergence(lambda: Refunding().kickoff())


def test_a_flow_that_waits_for_approval_is_no_failure(log, refund, effects):
    from crewai.flow import Flow, HumanFeedbackPending, human_feedback, listen, start

    class Later:
        def request_feedback(self, context, flow):
            raise HumanFeedbackPending(context=context)

    class Refunding(Flow):
        @start()
        @human_feedback(message="Approve?", provider=Later())
        def propose(self):
            return 40

        @listen(propose)
        def pay(self, approval):
            return refund.run(amount=approval.output)

    @one_run
    def support():
        pending = Refunding().kickoff()
        return Refunding.from_pending(pending.context.flow_id).resume("yes")

    assert round_trip(support, effects) == "Refunded 40."
    assert not any(node.failed for node in playhead.load("last").nodes)


def test_a_crews_mcp_server_is_not_started_in_replay(log, server):
    from crewai.mcp import MCPServerStdio

    @one_run
    def support():
        shop = MCPServerStdio(
            command=sys.executable, args=[Path(test_mcp_shop.__file__).as_posix()]
        )
        return crew(agent(mcps=[shop])).kickoff().raw

    def respond(request):
        if request.json["messages"][-1]["role"] == "tool":
            return reply(request, "Done.")
        tools = [each["function"] for each in request.json["tools"]]
        name = next(each["name"] for each in tools if "amount" in json.dumps(each["parameters"]))
        return reply(request, calls((name, {"amount": 40})))

    server.respond = respond
    assert support() == "Done."
    assert "refund" in test_mcp_shop.effects()
    assert [node.name for node in playhead.load("last").select("tool")] == ["refund"]
    assert replayed(support) == "Done."
    assert test_mcp_shop.effects() == []


def test_the_official_url_brings_no_invented_ids(log, refund, effects, monkeypatch):
    from types import SimpleNamespace

    import httpx
    from crewai import LLM

    monkeypatch.delenv("OPENAI_BASE_URL")
    respond = script(REFUND, "Done.")
    hosts = set()

    def handle(request):
        hosts.add(request.url.host)
        return httpx.Response(200, json=respond(SimpleNamespace(json=json.loads(request.content))))

    def support():
        from openai import OpenAI

        llm = LLM("gpt-4o")
        llm._client = OpenAI(http_client=httpx.Client(transport=httpx.MockTransport(handle)))
        assert llm._get_sync_client() is llm._client
        return crew(agent(tools=[refund], llm=llm)).kickoff().raw

    assert round_trip(support, effects) == "Done."
    assert hosts == {"api.openai.com"}


def test_openinference_can_be_on_as_well(log, server, refund, effects):
    from openinference.instrumentation.crewai import CrewAIInstrumentor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    server.respond = script(REFUND, "Done.")
    CrewAIInstrumentor().instrument(tracer_provider=provider, skip_dep_check=True)
    try:
        assert round_trip(lambda: crew(agent(tools=[refund])).kickoff().raw, effects) == "Done."
    finally:
        CrewAIInstrumentor().uninstrument()
    assert len(tree()) == 5
    assert sum("kickoff" in span.name for span in spans.get_finished_spans()) == 3
