"""Removes credentials and personal data from whatever is about to be hashed, stored or exported.

The entry point is `Redactor`, configured by `Rules`. Read `redactor` first, then `content/` (walks
each format), `secrets/` (finds credentials) and `personal/` (finds personal data).
"""

from playhead_exporter.redact.editions import Edition
from playhead_exporter.redact.markers import MARKER
from playhead_exporter.redact.pseudonyms import PSEUDONYM, Pseudonyms, pseudonym_key
from playhead_exporter.redact.redactor import Redactor, personal_data_in
from playhead_exporter.redact.rules import RuleFailedError, RuleItem, Rules

__all__ = [
    "MARKER",
    "PSEUDONYM",
    "Edition",
    "Pseudonyms",
    "Redactor",
    "RuleFailedError",
    "RuleItem",
    "Rules",
    "personal_data_in",
    "pseudonym_key",
]
