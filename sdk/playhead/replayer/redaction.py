"""Redacts a replay's calls by the same rules as its recording, so that the two can be compared."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import replace

import playhead_semconv as semconv
from playhead.envelope import values
from playhead.envelope.difference import first_difference
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead.recorder.capture.input import CapturedCall
from playhead.recorder.redaction import WITHHELD, Pseudonym, Redaction, joined, key_id, rules_named
from playhead.replayer.divergence import Finding
from playhead.replayer.matching.masks import fits_mask
from playhead.replayer.matching.pseudonym_alignment import pseudonyms_in, stored_in, texts_in
from playhead.replayer.matching.pseudonym_bindings import PseudonymBindings
from playhead_exporter.redact import Edition, Redactor, Rules
from playhead_exporter.redact.patterns import CachedProperty

_WITHHELD = WITHHELD, b64encode(WITHHELD.encode()).decode()


class ReplayRedaction:
    """The redaction rules and pseudonyms of one replay.

    The recording names its rules. The current settings neither add nor remove any: they only supply
    the custom functions and the key that the recording names.
    """

    def __init__(self, recording: Recording) -> None:
        attributes = recording.root.attributes
        self._recording, self.bindings = recording, PseudonymBindings(recording)
        is_original = not recording.foreign and recording.origin != "derived"
        self._edition = Edition.FIRST if recording.format == 1 and is_original else Edition.SECOND
        """The edition of the credential rules that the recording was last redacted with."""
        self._has_gaps = recording.digest is None
        self._listed = attributes.get(semconv.RUN_PSEUDONYMS)
        names = *map(str, attributes.get(semconv.RUN_REDACTION, ())), *recording.redacted_on_receipt
        self._names = tuple(dict.fromkeys(names))
        self._key_id = attributes.get(semconv.RUN_PSEUDONYM_KEY_ID)
        self._rules, self._missing = rules_named(self._names, Rules())

    @property
    def redaction(self) -> Redaction:
        return Redaction(self._rules, self.bindings.pseudonym, edition=self._edition)

    def offer(self, rules: Rules, key: Pseudonym | None) -> None:
        """Adopt those `rules` that the recording names, and `key` if it is the recording's."""
        if self._missing:
            found, self._missing = rules_named(self._missing, rules)
            self._rules = joined(self._rules, found)
        if key is not None and key_id(key) == self._key_id:
            self.bindings.keyed = key

    @property
    def needs_key(self) -> bool:
        return self._key_id is not None

    @CachedProperty
    def hides_anything(self) -> bool:
        """Whether the program may be given a marker, placeholder or pseudonym for a real value."""
        nodes = (node for run in (self._recording, *self._recording.linked) for node in run.nodes)
        texts = texts_in([(stored_in(node), node.variables) for node in nodes])
        return any("[REDACTED:" in text or "redacted-" in text for text in texts)

    def was_withheld(self, recorded: Node) -> bool:
        """Whether part of a node's answer was not stored, because a redaction rule failed."""
        if not self._has_gaps:
            return False
        answer = recorded.output_data, recorded.error_data, recorded.stream
        return any(text in _WITHHELD for text in texts_in(answer))

    def bind_result(self, value: object, recorded: Node, redactor: Redactor) -> None:
        """Bind the personal data in `value`, a result known before the call, to its pseudonyms.

        The stub then returns the program's own values. If the result has changed since the
        recording, only the pseudonym key can show which values are the same.
        """
        bindings, stored = self.bindings, recorded.output_data
        if not (bindings.recorded and any(pseudonyms_in(stored))):
            return
        try:
            now = bindings.apply(redactor.data(values.encode(value)))
        except Exception:  # The recorded value is served whatever this one is.
            return
        if bindings.keyed is not None:
            bindings.bind(bindings.by_key(bindings.unbound_in(now)), recorded, "output")
            return
        proposal = bindings.by_position(stored, now)
        if first_difference(stored, bindings.apply(now, proposal), fits_mask) is None:
            bindings.bind(proposal, recorded, "output")

    def hints(self, finding: Finding) -> Iterator[str]:
        """Yield sentences on how redaction may have caused a divergence."""
        if self._missing:
            yield (
                f"The run was redacted with {', '.join(self._missing)}, which is not at hand, so "
                "new calls keep what it removed. Pass it to playhead.init(redact=[...]), before "
                "the replay or inside it. A pattern can also be in PLAYHEAD_REDACT."
            )
        if "[-redacted-field-" in finding.text():
            yield (
                "A field rule removed that value. Without the pseudonym key, replay knows it only "
                "once the program has passed it before. If the program has not changed, add a rule "
                "for the argument that brings the value, and record again."
            )
        elif "redacted-" in finding.text() and self.bindings.recorded:
            yield (
                "Personal data is shown as pseudonyms. Each value stands for one recorded "
                "pseudonym throughout a replay, and no two values for the same. Code that computes "
                "with a value that a stub gave it now has the pseudonym: move it into a tool."
            )

    def finalize(self, node: Node) -> Node:
        """Add the recorded pseudonyms and key id to a replay's root. Return other nodes as is."""
        if node.parent_id is not None or not self.needs_key:
            return node
        attributes = {**self.bindings.apply(dict(node.attributes))}
        made = attributes.get(semconv.RUN_PSEUDONYMS, ())
        if listed := sorted({*made, *(self._listed or ())}):
            attributes[semconv.RUN_PSEUDONYMS] = tuple(listed)
        attributes[semconv.RUN_PSEUDONYM_KEY_ID] = self._key_id
        return replace(node, attributes=attributes)

    def live_note(self, call: CapturedCall, recorded: Node | None) -> str | None:
        """Return a warning if a live call is given a pseudonym in place of the real value."""
        if self.bindings.recorded.isdisjoint(pseudonyms_in([call.name, call.data])):
            return None
        what = recorded.selector if recorded else f"A {call.kind} call"
        return f"{what} ran live with a pseudonym in its input, and not the value that it hides."
