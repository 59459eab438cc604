"""One session of each agent: it edits a file, then runs a shell command.

Each function scripts the model, turns off whatever would reach another host, and gives the command.
"""

import json
import shutil

from tests.agents.workspace import AFTER, BEFORE
from tests.support.server import chat, event_stream

TASK = "Say goodbye instead, then run the check."


def aider(space):
    edit = f"greeting.py\n```python\n<<<<<<< SEARCH\n{BEFORE}=======\n{AFTER}>>>>>>> REPLACE\n```\n"

    def respond(request):
        wants_a_commit_message = "commit message" in request.json["messages"][0]["content"]
        return chat("Say goodbye" if wants_a_commit_message else edit)

    space.model.respond = respond
    # Without these, aider downloads a list of models.
    known = {"max_input_tokens": 100_000, "litellm_provider": "openai", "mode": "chat"}
    (space.home / ".aider.model.metadata.json").write_text(json.dumps({"openai/scripted": known}))
    (cache := space.home / ".aider/caches").mkdir(parents=True)
    (cache / "model_prices_and_context_window.json").write_text(json.dumps({"scripted": known}))
    (space.home / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n")
    git = shutil.which("git")
    for arguments in ["init"], ["add", "."], ["commit", "-m", "Greet"]:
        space.run(git, *arguments)
    space.env |= {
        "OPENAI_API_BASE": f"{space.model.url}/v1",
        "OPENAI_API_KEY": "placeholder",
        "GIT_PYTHON_GIT_EXECUTABLE": space.starts.wrap("git", f'exec {git} "$@"'),
    }
    return [
        *("aider", "--model", "openai/scripted", "--edit-format", "diff", "--no-stream"),
        *("--no-analytics", "--no-check-update", "--no-show-release-notes", "--no-detect-urls"),
        *("--no-show-model-warnings", "--map-tokens", "0", "--yes-always"),
        *("--auto-test", "--test-cmd", space.check, "--message", TASK, "greeting.py"),
    ]


def mini_swe_agent(space):
    commands = [
        f'printf "{AFTER}" > greeting.py',
        space.check,
        "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT",
    ]

    def respond(request):
        step = sum(message["role"] == "assistant" for message in request.json["messages"])
        function = {"name": "bash", "arguments": json.dumps({"command": commands[step]})}
        call = {"id": f"call_{step}", "type": "function", "function": function}
        return chat("Next step.", tool_calls=[call])

    space.model.respond = respond
    space.env |= {
        "OPENAI_API_BASE": f"{space.model.url}/v1",
        "OPENAI_API_KEY": "placeholder",
        "MSWEA_CONFIGURED": "true",
        "MSWEA_COST_TRACKING": "ignore_errors",  # It cannot price a call with the pinned litellm.
    }
    return ["mini", "--model", "openai/gpt-4o", "--yolo", "--exit-immediately", "--task", TASK]


CLAUDE_PROGRAM = """
import asyncio, sys
from claude_agent_sdk import AssistantMessage, ClaudeAgentOptions, ResultMessage, query

async def main():
    tools = ["Read", "Edit", "Bash"]
    options = ClaudeAgentOptions(tools=tools, allowed_tools=tools, cli_path=sys.argv[1])
    async for message in query(prompt=sys.argv[2], options=options):
        if isinstance(message, AssistantMessage):
            print(message.content)
        elif isinstance(message, ResultMessage):
            print(message.result)

asyncio.run(main())
"""


def claude_agent_sdk(space):
    file = {"file_path": str(space.edited)}
    uses = [
        ("Read", file),
        ("Edit", {**file, "old_string": BEFORE, "new_string": AFTER}),
        ("Bash", {"command": space.check}),
    ]

    def respond(request):
        if not request.path.partition("?")[0].endswith("/v1/messages"):
            return {}
        step = sum(message["role"] == "assistant" for message in request.json["messages"])
        use = uses[step] if request.json.get("tools") and step < len(uses) else None
        return event_stream(_message(step, use))

    space.model.respond = respond
    space.env |= {
        "ANTHROPIC_BASE_URL": space.model.url,
        "ANTHROPIC_API_KEY": "placeholder",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_ERROR_REPORTING": "1",
        "DISABLE_TELEMETRY": "1",
    }
    (space.project / "agent.py").write_text(CLAUDE_PROGRAM)
    (bundled,) = space.bin.parent.glob("lib/*/site-packages/claude_agent_sdk/_bundled/claude")
    return ["python", "agent.py", space.starts.wrap("claude", f'exec {bundled} "$@"'), TASK]


def _message(step, use):
    """The events of an Anthropic message, which uses a tool or else ends the turn."""
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    if use:
        block = {"type": "tool_use", "id": f"toolu_{step}", "name": use[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(use[1])}
    usage = {"input_tokens": 11, "output_tokens": 3}
    message = {"id": f"msg_{step}", "type": "message", "role": "assistant", "content": []}
    events = {
        "message_start": {"message": {**message, "model": "scripted", "usage": usage}},
        "content_block_start": {"index": 0, "content_block": block},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {
            "delta": {"stop_reason": "tool_use" if use else "end_turn"},
            "usage": usage,
        },
        "message_stop": {},
    }
    for name, fields in events.items():
        yield f"event: {name}\ndata: {json.dumps({'type': name, **fields})}\n\n".encode()


SESSIONS = {"aider": aider, "mini-swe-agent": mini_swe_agent, "claude-agent-sdk": claude_agent_sdk}
