"""Why a message ended, in the words of the provider that is to say so."""

from collections.abc import Mapping
from dataclasses import dataclass

from playhead.dialects.readers import (
    anthropic_messages,
    bedrock_converse,
    gemini_generate,
    openai_responses,
    openai_shapes,
)

# Instrumentation stores the conventions' word, the provider's, or another provider's.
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
class Finish:
    # The conventions' word, or one that nobody is known to use.
    meaning: str
    # The word that was stated for it, which may be more exact.
    stated: str

    def word(self, usual: Mapping[str, str], others: Mapping[str, str]) -> str:
        """Choose among a provider's usual word for each meaning, and the others that it has."""
        if self.stated in others or self.stated in usual.values():
            return self.stated
        if self.meaning in _MEANINGS:
            return usual.get(self.meaning, self.meaning)
        return self.stated


def finish(reason: str, own_word: str, kinds: set[str]) -> Finish:
    """Settle on a reason. The message's own outranks the word in the reply's attributes."""
    stop = "tool_call" if "tool_call" in kinds else "stop"

    def meaning_of(word: str) -> str:
        found = _MEANINGS.get(word.lower(), word.lower())
        return stop if found == "stop" else found

    meaning = meaning_of(reason or own_word or "stop")
    if meaning_of(own_word) == meaning:
        return Finish(meaning, own_word)
    return Finish(meaning, reason)
