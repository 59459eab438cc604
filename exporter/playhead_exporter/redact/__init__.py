"""Removes credentials and personal data from whatever is about to be hashed, stored or exported."""

from playhead_exporter.redact.editions import Edition
from playhead_exporter.redact.markers import MARKER
from playhead_exporter.redact.pseudonyms import PSEUDONYM, Pseudonyms, normalised, pseudonym_key
from playhead_exporter.redact.redactor import Redactor
from playhead_exporter.redact.rules import RuleFailed, RuleItem, Rules
from playhead_exporter.redact.survey import personal_data_in

__all__ = [
    "MARKER",
    "PSEUDONYM",
    "Edition",
    "Pseudonyms",
    "Redactor",
    "RuleFailed",
    "RuleItem",
    "Rules",
    "normalised",
    "personal_data_in",
    "pseudonym_key",
]
