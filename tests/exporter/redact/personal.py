"""Made-up personal data, and redactors under a fixed key."""

from playhead_exporter.redact import PSEUDONYM, Pseudonyms, Redactor, Rules

KINDS = ["email", "phone", "card", "iban", "ssn"]
VALUES = {
    "email": "ann.lee+shop@fastmail.com",
    "phone": "+44 20 7946 0958",
    "card": "4111 1111 1111 1111",
    "iban": "DE89 3704 0044 0532 0130 00",
}
name_of = Pseudonyms(b"a key for the tests")


def redacting(*rules):
    return Redactor(Rules.parse(rules or KINDS), name_of)


def outline(text):
    """The text with `<rule>` for each pseudonym."""
    return PSEUDONYM.sub(r"<\g<rule>>", text)
