"""Reads OpenAI's legacy text completions API, which servers of base models still use."""

from playhead.dialects import parts
from playhead.dialects.deltas import DeltaBuffer
from playhead.dialects.dialect import Assembled, Dialect, RawReply
from playhead.dialects.fields import Object, as_count, as_objects, as_text
from playhead.dialects.readers import openai_shapes


def _matches(path: str, body: Object) -> bool:
    if not path.endswith("/completions"):
        return False
    return bool(openai_shapes.deployment(path)) or ("model" in body and "prompt" in body)


def _answer(body: Object) -> RawReply:
    return openai_shapes.choices_answer(body, lambda choice: parts.text(choice.get("text")))


def _assemble(events: list[Object]) -> Assembled:
    body: Object = {}
    pieces = DeltaBuffer()
    choices: dict[int, Object] = {}
    for event in events:
        body |= {key: value for key, value in event.items() if value}
        for delta in as_objects(event.get("choices")):
            choice = choices.setdefault(as_count(delta.get("index")) or 0, {})
            pieces.add(choice, "text", delta.get("text"))
            if reason := as_text(delta.get("finish_reason")):
                choice["finish_reason"] = reason
    pieces.join()
    body["choices"] = [choices[index] for index in sorted(choices)]
    return Assembled(body, bool(choices) and all("finish_reason" in c for c in choices.values()))


DIALECT = Dialect(
    name="openai.completions",
    operation="text_completion",
    provider="openai",
    matches=_matches,
    settings=openai_shapes.settings,
    answer=_answer,
    assemble=_assemble,
    prompt=lambda body: parts.plain_prompt(body.get("prompt")),
)
