"""Translates the reason why a message ended into the word that a given provider uses for it."""

from collections.abc import Mapping
from dataclasses import dataclass

from playhead.dialects.readers import (
    anthropic_messages,
    bedrock_converse,
    gemini_generate,
    openai_responses,
    openai_shapes,
)

# Any known finish reason, mapped to the standard one. A span may hold any provider's word.
_MEANINGS = {
    word.lower(): meaning
    for reasons in (
        {word: word for word in ("stop", "length", "tool_call", "content_filter", "error")},
        openai_shapes.FINISH_REASONS,
        openai_responses.FINISH_REASONS,
        anthropic_messages.FINISH_REASONS,
        gemini_generate.FINISH_REASONS,
        bedrock_converse.FINISH_REASONS,
    )
    for word, meaning in reasons.items()
}


@dataclass(frozen=True, slots=True)
class FinishReason:
    # The standard reason of the GenAI conventions, or an unknown word in lower case.
    meaning: str
    # The word in the reply, which may be more specific.
    stated: str

    def word(self, usual: Mapping[str, str], others: Mapping[str, str]) -> str:
        """Return the provider's word for this reason: `stated` if valid, else `usual[meaning]`."""
        if self.stated in others or self.stated in usual.values():
            return self.stated
        if self.meaning in _MEANINGS:
            return usual.get(self.meaning, self.meaning)
        return self.stated


def choose_finish(reason: str, own_word: str, kinds: set[str]) -> FinishReason:
    """Return a message's finish reason: its own `reason`, or else `own_word` from the span."""
    stop = "tool_call" if "tool_call" in kinds else "stop"

    def meaning_of(word: str) -> str:
        found = _MEANINGS.get(word.lower(), word.lower())
        return stop if found == "stop" else found

    meaning = meaning_of(reason or own_word or "stop")
    return FinishReason(meaning, own_word if meaning_of(own_word) == meaning else reason)
