"""The calls that litellm makes from Rust. Its other calls are in the acceptance tests."""

import asyncio

import playhead
from tests.integrations import providers
from tests.support.replays import divergence, replayed


def test_a_native_call_is_refused_in_replay_unless_it_is_allowed(log, server):
    import litellm  # It takes seconds to load.

    server.respond = lambda _: providers.REPLIES["anthropic.messages"](False)

    @playhead.agent
    async def ask():
        answer = await litellm.anthropic.messages.acreate(
            model="anthropic/claude-sonnet-4-5",
            messages=providers.MESSAGES,
            max_tokens=9,
            api_base=server.url,
            api_key="unused",
        )
        return answer["content"][0]["text"]

    def program():
        return asyncio.run(ask())

    assert program() == "Hello."
    assert 'allow_hosts="litellm-native"' in divergence(program)
    assert len(server.requests) == 1
    assert replayed(program, allow_hosts="litellm-native") == "Hello."
