"""Reports the personal data that a value holds."""

import json
import os
from collections import Counter
from typing import Any

from playhead_exporter.redact.pseudonyms import PSEUDONYM, Pseudonyms
from playhead_exporter.redact.redactor import Redactor
from playhead_exporter.redact.rules import KINDS, Rules


def personal_data_in(value: Any) -> dict[str, int]:
    """How often each built-in kind occurs in text or JSON data: `{"email": 2, "card": 1}`.

    It counts what the rules would replace, so pseudonyms do not count. It needs no key.
    """
    throwaway, issued = Pseudonyms(os.urandom(32)), set()

    def pseudonym(rule: str, found: str) -> str:
        name = throwaway(rule, found)
        issued.add(name.partition("@")[0])
        return name

    redactor = Redactor(Rules(KINDS), pseudonym)
    redacted = redactor.body(value) if isinstance(value, str) else redactor.data(value)
    if not issued:
        return {}
    counts = Counter(
        found["rule"]
        for found in PSEUDONYM.finditer(json.dumps(redacted, default=repr))
        if f"redacted-{found['rule']}-{found['tag']}" in issued
    )
    return {kind: counts[kind] for kind in KINDS if counts[kind]}
