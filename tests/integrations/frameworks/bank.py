"""One small agent on each framework, called in each way. Its model asks for one tool, `balance`.

`prompt` goes to the model, `branch` is in the tool's closure, and `user` is in the framework's
per-run settings. The tool counts its calls there, as tools do.
"""

import asyncio
import dataclasses
import os
import uuid

from tests.integrations.frameworks.stand_in import calls, reply

ran = []


@dataclasses.dataclass
class Customer:
    user: str
    lookups: int = 0
    request: str = dataclasses.field(default_factory=lambda: os.urandom(16).hex())

    def balance(self, branch):
        ran.append("balance")
        self.lookups += 1
        return f"{self.user} has 40 at {branch}"


def respond(request):
    """Asks for the tool twice, one call after the other, and then answers."""
    asked = sum(each["role"] == "assistant" for each in request.json["messages"])
    if asked < 2:
        turn = calls(("balance", {}))
        turn["tool_calls"][0]["id"] += str(asked)
        return reply(request, turn)
    offered = [each["function"]["name"] for each in request.json["tools"]]
    final = "final_answer" in offered
    return reply(request, calls(("final_answer", {"answer": "40."})) if final else "40.")


def _runnable(runnable, way, given, *args, **options):
    async def read():
        return [each async for each in runnable.astream(given, *args, **options)]

    if way == "sync":
        runnable.invoke(given, *args, **options)
    elif way == "async":
        asyncio.run(runnable.ainvoke(given, *args, **options))
    else:
        asyncio.run(read())


def langchain(way, prompt, branch, customer):
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI

    @tool
    def balance(config: RunnableConfig) -> str:
        """Read the balance."""
        return config["configurable"]["customer"].balance(branch)

    class Complain(BaseCallbackHandler):
        def on_llm_error(self, error, **_):
            print("Error:", repr(error))

        on_chain_error = on_tool_error = on_llm_error

    def twice(message):
        return [balance.invoke(message.tool_calls[0]["args"]) for _ in range(2)]

    chain = ChatOpenAI(model="gpt-4o").bind_tools([balance]) | twice
    settings = {"customer": customer, "thread_id": str(uuid.uuid4())}
    _runnable(chain, way, prompt, {"configurable": settings, "callbacks": [Complain()]})


def langgraph(way, prompt, branch, customer):
    from langchain.agents import create_agent
    from langchain.tools import ToolRuntime, tool
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver

    @tool
    def balance(runtime: ToolRuntime[Customer]) -> str:
        """Read the balance."""
        return runtime.context.balance(branch)

    agent = create_agent(
        ChatOpenAI(model="gpt-4o"),
        [balance],
        system_prompt=prompt,
        context_schema=Customer,
        checkpointer=InMemorySaver(),
    )
    thread = {"configurable": {"thread_id": str(uuid.uuid4())}}
    _runnable(agent, way, {"messages": "Balance?"}, thread, context=customer)


def openai_agents(way, prompt, branch, customer):
    import agents
    import openai

    @agents.function_tool
    def balance(wrapper: agents.RunContextWrapper[Customer]) -> str:
        return wrapper.context.balance(branch)

    model = agents.OpenAIChatCompletionsModel("gpt-4o", openai.AsyncOpenAI())
    agent = agents.Agent("teller", instructions=prompt, model=model, tools=[balance])
    options = {"context": customer, "run_config": agents.RunConfig(tracing_disabled=True)}

    async def read():
        async for _ in agents.Runner.run_streamed(agent, "Balance?", **options).stream_events():
            pass

    if way == "sync":
        agents.Runner.run_sync(agent, "Balance?", **options)
    else:
        asyncio.run(agents.Runner.run(agent, "Balance?", **options) if way == "async" else read())


def pydantic_ai(way, prompt, branch, customer):
    from pydantic_ai import Agent, RunContext

    agent = Agent("openai-chat:gpt-4o", instructions=prompt, deps_type=Customer)

    @agent.tool
    def balance(ctx: RunContext[Customer]) -> str:
        return ctx.deps.balance(branch)

    async def read():
        async with agent.run_stream("Balance?", deps=customer) as result:
            await result.get_output()

    if way == "sync":
        agent.run_sync("Balance?", deps=customer)
    else:
        asyncio.run(agent.run("Balance?", deps=customer) if way == "async" else read())


def llama_index(way, prompt, branch, customer):
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.core.workflow import Context
    from llama_index.llms.openai import OpenAI

    async def balance(ctx: Context) -> str:
        """Read the balance."""
        await ctx.store.set("lookups", await ctx.store.get("lookups") + 1)
        return Customer(await ctx.store.get("user")).balance(branch)

    async def main():
        model = OpenAI("gpt-4o", api_base=os.environ["OPENAI_BASE_URL"])
        streams = way == "stream"
        agent = FunctionAgent(tools=[balance], llm=model, system_prompt=prompt, streaming=streams)
        ctx = Context(agent)
        for name, value in vars(customer).items():
            await ctx.store.set(name, value)
        handler = agent.run("Balance?", ctx=ctx)
        if streams:
            async for _ in handler.stream_events():
                pass
        await handler
        customer.lookups = await ctx.store.get("lookups")

    asyncio.run(main())


def smolagents(way, prompt, branch, customer):
    import smolagents

    class Balance(smolagents.Tool):
        name, description, inputs, output_type = "balance", "Read the balance.", {}, "string"
        user = customer.user

        def forward(self):
            return Customer(self.user).balance(branch)

    model = smolagents.OpenAIModel("gpt-4o")
    agent = smolagents.ToolCallingAgent([Balance()], model, instructions=prompt, verbosity_level=0)
    result = agent.run("Balance?", stream=way == "stream")
    if way == "stream":
        list(result)


def crewai(way, prompt, branch, customer):
    from crewai import Agent, Crew, Task
    from crewai.tools import BaseTool

    class Balance(BaseTool):
        name: str = "balance"
        description: str = "Read the balance."
        user: str

        def _run(self) -> str:
            return Customer(self.user).balance(branch)

    tools = [Balance(user=customer.user)]
    agent = Agent(role="Teller", goal="Help.", backstory=prompt, llm="gpt-4o", tools=tools)
    task = Task(description="Balance?", expected_output="A number.", agent=agent)
    crew = Crew(agents=[agent], tasks=[task], stream=way == "stream")
    result = asyncio.run(crew.akickoff()) if way == "async" else crew.kickoff()
    if way == "stream":
        list(result)


def ask(framework, way, prompt="Be polite.", branch="Leeds", user="alice"):
    """Gives the number of calls that the tool counted in the settings."""
    customer = Customer(user)
    globals()[framework](way, prompt, branch, customer)
    return customer.lookups
