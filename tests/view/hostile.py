"""A run with markup and terminal escapes in every place that takes text."""

import contextlib

import playhead

MARKUP = "</script><!--<script><img src=x onerror=window.pwned=1><b>[red]"
ESCAPES = "\x1b[2J\x1b]0;title\x07\x9b31m\u202e"
TEXT = MARKUP + ESCAPES
SPELT_OUT = MARKUP + r"\x1b[2J\x1b]0;title\x07\x9b31m\u202e"


def record(variant):
    text = TEXT + variant

    @playhead.llm(name=TEXT)
    def ask(messages):
        call = {"id": TEXT, "function": {"name": TEXT, "arguments": {TEXT: text}}}
        return {"role": "assistant", "content": text, "tool_calls": [call]}

    @playhead.retrieval(name=TEXT, source=TEXT)
    def search(query):
        return [{"id": TEXT, "score": 0.5, "text": text}]

    @playhead.tool(name=TEXT)
    def fail(given):
        raise ValueError(text)

    with contextlib.suppress(ValueError), playhead.run(TEXT, tags={TEXT: TEXT, "t": TEXT}) as run:
        ask([{"role": "user", "content": TEXT}])
        search(TEXT)
        playhead.note(TEXT, text)
        playhead.check(TEXT, False)
        fail({TEXT: text, "__proto__": {"a": 1}, "2": 2**70, "1": 40.0})
    playhead.flush()
    return run.id
