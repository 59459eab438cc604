"""The workload: real GPT-4o runs of tau-bench's airline tasks, through the `openai` client.

The customer's turns and the tools' results are scripted, and a server in another process gives
the model's turns. `AIRLINE_RUNS` names the file, which has one run a line with its `messages`.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.rows import Unavailable

REPOSITORY = Path(__file__).resolve().parents[1]

Script = list[dict[str, Any]]
Function = Callable[..., Any]


def scripts() -> list[Script]:
    beside = REPOSITORY.parent / "shared" / "data" / "airline-runs.jsonl"
    file = Path(os.environ.get("AIRLINE_RUNS") or beside)
    if not file.is_file():
        raise Unavailable(f"There is no {file}. docs/performance.md says how to make it.")
    return [json.loads(line)["messages"] for line in file.read_text("utf-8").splitlines()]


def turns(scripts: list[Script], role: str) -> int:
    return sum(message["role"] == role for script in scripts for message in script)


@contextmanager
def model_server(latency: float = 0.0) -> Iterator[str]:
    """Yields the base URL for the client."""
    command = [sys.executable, "-m", "benchmarks.airline_server", str(latency)]
    with subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        finally:
            server.terminate()


class Agent:
    """`as_tool(name, function)` marks a tool in the way of whatever is being measured."""

    def __init__(self, url: str, as_tool: Callable[[str, Function], Function]) -> None:
        import openai

        client = openai.OpenAI(base_url=url, api_key="sk-" + "0aZ" * 16, max_retries=0)
        self.ask: Function = client.chat.completions.create
        self.scripts = scripts()
        self.tool_bodies_run, self._next = 0, threading.local()
        used = {each["name"] for script in self.scripts for each in script if "name" in each}
        self.tools = {name: as_tool(name, self._new_tool()) for name in used}

    def _new_tool(self) -> Function:
        def tool(**arguments: Any) -> str:
            self.tool_bodies_run += 1
            return str(self._next.result)

        return tool

    def converse(self, number: int) -> str:
        messages: Script = []
        for scripted in self.scripts[number]:
            if scripted["role"] == "assistant":
                reply = self.ask(model="gpt-4o", messages=messages, user=f"customer-{number}")
                said = reply.choices[0].message
                if said.content != scripted["content"]:
                    raise AssertionError(f"Run {number} was given another answer than its own.")
                messages.append(said.model_dump(exclude_none=True))
            elif scripted["role"] == "tool":
                [call] = messages[-1]["tool_calls"]
                self._next.result, function = scripted["content"], call["function"]
                result = self.tools[function["name"]](**json.loads(function["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
            else:
                messages.append(scripted)
        return str(messages[-1]["content"])
