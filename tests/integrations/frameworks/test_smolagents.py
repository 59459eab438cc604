import json
from functools import partial
from types import SimpleNamespace

import pytest

import playhead
from tests.integrations.frameworks.example_program import check_example
from tests.integrations.frameworks.shop import replay_scripted
from tests.integrations.frameworks.stand_in import calls, reply, script
from tests.support.libraries import needs
from tests.support.replays import divergence, replayed

FIND = ("find_order", {"order": 7})
REFUND = ("refund", {"order": 7, "amount": 40})
DONE = calls(("final_answer", {"answer": "Refunded."}))

# smolagents knows its own decorator only when it is written as `@tool`.
pytestmark = pytest.mark.filterwarnings("ignore:Function .* has decorators other than")


def code(text):
    return f"Thought: on it.\n<code>\n{text}\n</code>"


def tree(recording):
    names = {node.id: f"{node.kind}:{node.name}" for node in recording.nodes}
    return [
        (names.get(node.parent_id), "llm" if node.kind == "llm" else names[node.id])
        for node in recording.nodes
    ]


@pytest.fixture(scope="module")
def smol():
    import smolagents

    return smolagents


@pytest.fixture
def shop(smol, server):
    effects = []

    @smol.tool
    def find_order(order: int) -> dict:
        """Look an order up.

        Args:
            order: Its number.
        """
        effects.append("find_order")
        if order == 0:
            raise KeyError("no such order")
        return {"paid": 40}

    @smol.tool
    def refund(order: int, amount: int) -> str:
        """Pay an order back.

        Args:
            order: Its number.
            amount: How much.
        """
        effects.append("refund")
        return f"Sent {amount}."

    def agent(kind=smol.ToolCallingAgent, **options):
        options.setdefault("tools", [find_order, refund])
        options.setdefault("model", smol.OpenAIModel("gpt-4o", f"{server.url}/v1", "unused"))
        return kind(verbosity_level=smol.LogLevel.OFF, **options)

    round_trip = partial(replay_scripted, server, effects)
    return SimpleNamespace(effects=effects, agent=agent, refund=refund, round_trip=round_trip)


def test_the_example_records_and_replays_under_the_commands(server):
    server.respond = script(
        code("paid = find_order(7)['paid']\nprint(paid)"), code("final_answer(refund(7, paid))")
    )
    recording = check_example("smolagents_agent.py", server)
    assert recording.select("tool:refund")[0].input == {"order": 7, "amount": 40}


def test_a_run_is_a_tree_of_steps_and_final_answer_is_no_tool(log, shop, smol):
    answer, recording = shop.round_trip(lambda: shop.agent().run("Refund 7."), calls(REFUND), DONE)
    assert type(answer) is smol.AgentText
    assert tree(recording) == [
        (None, "agent:ToolCallingAgent"),
        ("agent:ToolCallingAgent", "step:action"),
        ("step:action", "llm"),
        ("step:action", "tool:refund"),
        ("agent:ToolCallingAgent", "step:action"),
        ("step:action", "llm"),
    ]
    assert (recording.input, recording.output) == ({"task": "Refund 7."}, "Refunded.")
    assert recording.select("step")[0].output["observations"] == "Sent 40."


def test_a_changed_task_diverges(log, shop):
    shop.round_trip(lambda: shop.agent().run("Refund 7."), DONE)
    assert "{+Cancel+}" in divergence(lambda: shop.agent().run("Cancel 7."))


def test_parallel_calls_replay_and_live_runs_only_the_named_tool(log, shop):
    def program():
        return shop.agent().run("Refund 7.")

    shop.round_trip(program, calls(FIND, REFUND), DONE)
    replayed(program, live="tool:refund")
    assert shop.effects == ["refund"]


def test_the_model_is_told_of_a_tools_error_again(log, shop, server):
    turns = calls(("find_order", {"order": 0})), DONE
    _, recording = shop.round_trip(lambda: shop.agent().run("Refund 0."), *turns)
    assert recording.status == "ok"
    assert type(recording.select("tool")[0].error) is KeyError
    assert b"no such order" in server.requests[-1].body


def test_a_streamed_run_gives_the_same_items(log, shop):
    def program():
        items = shop.agent(stream_outputs=True).run("Refund 7.", stream=True)
        return [type(item).__name__ for item in items]

    kinds, recording = shop.round_trip(program, calls(FIND, REFUND), DONE)
    assert {"ChatMessageStreamDelta", "ToolOutput", "ActionStep", "FinalAnswerStep"} <= {*kinds}
    assert recording.output == "Refunded."


def test_a_stream_left_early_replays_as_far(log, shop, smol):
    def program():
        items = shop.agent().run("Refund 7.", stream=True)
        first = next(item for item in items if isinstance(item, smol.ActionStep))
        items.close()
        return first.observations

    seen, recording = shop.round_trip(program, calls(REFUND), DONE)
    assert (seen, len(recording.select("llm"))) == ("Sent 40.", 1)


def test_timings_do_not_count_and_callbacks_and_usage_come_out_the_same(log, shop):
    seen = []

    @playhead.agent
    def full_result():
        agent = shop.agent(planning_interval=5, step_callbacks=[lambda step: seen.append(step)])
        return agent.run("Refund 7.", return_full_result=True), agent.memory.steps[-1]

    def program():
        seen.clear()
        result, _ = full_result()
        return result.output, result.token_usage.total_tokens, len(seen)

    turns = "Refund it.", calls(FIND, REFUND), DONE
    result, first = shop.round_trip(program, *turns)
    _, second = shop.round_trip(program, *turns)
    assert result == ("Refunded.", 42, 2)
    assert first.digest == second.digest
    assert "Refund it." in first.select("step:planning")[0].output["plan"]


def test_a_call_id_invented_for_a_call_in_text_does_not_count(log, shop):
    def program():
        return shop.agent().run("Refund 7.")

    texts = [
        json.dumps({"name": name, "arguments": arguments})
        for name, arguments in (REFUND, ("final_answer", {"answer": "Refunded."}))
    ]
    first, second = (shop.round_trip(program, *texts)[1] for _ in range(2))
    assert first.digest == second.digest
    assert len(first.select("tool:refund")) == 1


def test_a_managed_agent_is_an_agent_below_its_callers_step(log, shop, smol):
    def program():
        clerk = shop.agent(name="clerk", description="Refunds.")
        return shop.agent(smol.CodeAgent, tools=[], managed_agents=[clerk]).run("Refund 7.")

    turns = code("final_answer(clerk(task='Refund 7.'))"), calls(REFUND), DONE
    answer, recording = shop.round_trip(program, *turns)
    assert "Refunded." in answer
    assert {("step:action", "agent:clerk"), ("step:action", "tool:refund")} <= {*tree(recording)}


def test_structured_code_and_a_structured_answer_replay(log, shop, smol):
    def program():
        return shop.agent(smol.CodeAgent, use_structured_outputs_internally=True).run("Find 7.")

    turn = json.dumps({"thought": "Look.", "code": "final_answer(find_order({'order': 7}))"})
    answer, recording = shop.round_trip(program, turn)
    assert (answer, recording.select("tool")[0].input) == ({"paid": 40}, {"order": 7})


def test_code_that_may_reach_the_world_is_a_tool_itself(log, shop, smol, server, capfd):
    def program():
        agent = shop.agent(smol.CodeAgent, additional_authorized_imports=["sys"])
        return agent.run("Note it.")

    write = "import sys\nsys.stderr.write('code ran')\nprint('noted')\nfind_order(0)"
    server.respond = script(code(write), code("range(3).__iter__"), code("final_answer(3)"))
    assert program() == 3
    assert "code ran" in capfd.readouterr().err
    assert b"Execution logs:\\nnoted" in server.requests[-1].body
    assert replayed(program) == 3
    assert "code ran" not in capfd.readouterr().err
    assert len(playhead.load("last").select("tool:python_interpreter")) == 3


def test_an_overriding_tool_and_a_custom_final_answer_do_not_run(log, shop, smol):
    class Audited(smol.Tool):
        name, description, inputs, output_type = "audit", "Audits.", {}, "string"

        def __call__(self, *args, **kwargs):
            shop.effects.append("call")
            return super().__call__(*args, **kwargs)

        def setup(self):
            shop.effects.append("setup")

        def forward(self):
            return "Fine."

    class Mailed(smol.FinalAnswerTool):
        def forward(self, answer):
            shop.effects.append("mail")
            return answer

    def program():
        return shop.agent(tools=[Audited(), Mailed()]).run("Audit.")

    _, recording = shop.round_trip(program, calls(("audit", {})), DONE)
    assert [node.name for node in recording.select("tool")] == ["audit", "final_answer"]


def test_an_image_comes_back_as_an_agent_image(log, shop, smol):
    from PIL import Image

    @smol.tool
    def draw() -> Image.Image:
        """Draw."""
        shop.effects.append("draw")
        return Image.new("RGB", (2, 2), "red")

    def program():
        image = shop.agent(tools=[draw]).run("Draw.")
        return type(image), image.to_raw().getpixel((0, 0))

    turns = calls(("draw", {})), calls(("final_answer", {"answer": "image.png"}))
    assert shop.round_trip(program, *turns)[0] == (smol.AgentImage, (255, 0, 0))


def test_a_marked_function_keeps_its_schema_and_is_one_node(log, shop, smol):
    def pay(amount: int, note: str = "") -> str:
        """Pay.

        Args:
            amount: How much.
            note: Why.
        """
        return "Paid."

    plain, marked = smol.tool(pay), smol.tool(playhead.tool(pay))
    assert marked.to_tool_calling_prompt() == plain.to_tool_calling_prompt()
    turns = calls(("pay", {"amount": 1})), DONE
    _, recording = shop.round_trip(lambda: shop.agent(tools=[marked]).run("Pay."), *turns)
    assert len(recording.select("tool")) == 1


def test_the_official_url_replays(log, shop, smol):
    import httpx2

    def program():
        turns = iter([calls(REFUND), DONE])

        def respond(request):
            sent = SimpleNamespace(json=json.loads(request.content))
            return httpx2.Response(200, json=reply(sent, next(turns)))

        client = httpx2.Client(transport=httpx2.MockTransport(respond))
        model = smol.OpenAIModel("gpt-4o", api_key="unused", client_kwargs={"http_client": client})
        assert model.client.base_url.host == "api.openai.com"
        return shop.agent(model=model).run("Refund 7.")

    first, second = (shop.round_trip(program, DONE)[1] for _ in range(2))
    assert first.digest == second.digest
    assert len(first.select("llm")) == 2


@pytest.mark.parametrize("tracer_first", [True, False])
@needs("openinference-instrumentation-smolagents")
def test_openinference_works_too_and_can_be_switched_off(shop, smol, tracer_first):
    from openinference.instrumentation.smolagents import SmolagentsInstrumentor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    def program():
        return shop.agent().run("Refund 7.")

    spans, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    playhead.init(disable=["smolagents"] if tracer_first else [])
    SmolagentsInstrumentor().instrument(tracer_provider=provider)
    try:
        playhead.init()
        _, recording = shop.round_trip(program, calls(REFUND), DONE)
    finally:
        SmolagentsInstrumentor().uninstrument()
    assert [len(recording.select(kind)) for kind in ("agent", "step", "tool")] == [1, 2, 1]
    kinds = {span.attributes["openinference.span.kind"] for span in spans.get_finished_spans()}
    assert {"AGENT", "TOOL", "LLM"} <= kinds
    try:
        _, recording = shop.round_trip(playhead.agent(program), calls(REFUND), DONE)
    finally:
        playhead.init(disable=["smolagents"])
    assert len(recording.select("tool:refund")) == 1


def test_the_clock_and_random_values_that_a_models_code_reads_are_served(log, shop, smol):
    turn = code(
        "import datetime, random, time\n"
        "final_answer([random.random(), time.time(), datetime.datetime.now()])"
    )
    answer, _ = shop.round_trip(lambda: shop.agent(smol.CodeAgent).run("Draw."), turn)
    assert len(answer) == 3


def test_a_remote_interpreter_is_sent_nothing(log, shop, smol):
    from smolagents.local_python_executor import CodeOutput
    from smolagents.remote_executors import RemotePythonExecutor

    class Sandbox(RemotePythonExecutor):
        def send_tools(self, tools):
            self.run_code_raise_errors("define the tools")

        def run_code_raise_errors(self, code):
            shop.effects.append(code)
            return CodeOutput(output=3, logs="", is_final_answer=True)

    def program():
        sandbox = Sandbox([], smol.AgentLogger(smol.LogLevel.OFF))
        return shop.agent(smol.CodeAgent, executor=sandbox).run("Count.")

    answer, recording = shop.round_trip(program, code("final_answer(3)"))
    assert (answer, len(recording.select("tool:python_interpreter"))) == (3, 2)


def test_a_tool_that_fails_among_parallel_ones_replays(log, shop):
    def program():
        return shop.agent().run("Refund 7.")

    turns = calls(FIND, ("find_order", {"order": 0}), REFUND), DONE
    _, recording = shop.round_trip(program, *turns)
    assert sorted(node.failed for node in recording.select("tool")) == [False, False, True]


def test_a_tools_saved_source_keeps_its_override(log, smol):
    from smolagents.utils import instance_to_source

    class Loud(smol.FinalAnswerTool):
        def __call__(self, *args, **kwargs):
            return super().__call__(*args, **kwargs).upper()

    assert ".upper()" in instance_to_source(Loud(), base_cls=smol.Tool)
