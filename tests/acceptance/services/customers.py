"""The users of the services, and what they say."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

EXHAUSTIVE = bool(os.environ.get("EXHAUSTIVE"))
USERS, TURNS = (20, 10) if EXHAUSTIVE else (2, 2)
_MESSAGES = ("Where is my order?", "Refund it, please.", "Thank you.")


@dataclass
class Customer:
    name: str
    """Everything that is theirs holds it: their messages, their rows and the model's replies."""
    password: str
    secrets: list[str] = field(default_factory=list)
    """The tokens and cookies that they were given."""

    @property
    def session(self):
        return f"thread-{self.name}"

    @property
    def messages(self):
        return [f"{_MESSAGES[turn % 3]} I am {self.name}." for turn in range(TURNS)]

    @property
    def refunds(self):
        return sum(text.startswith("Refund") for text in self.messages)


def customers():
    return [Customer(f"zebra{n:02}quartz", f"planted-phrase-{n:02}-x") for n in range(USERS)]


def as_arguments(users):
    return " ".join(f"{user.name}:{user.password}" for user in users)


def all_at_once(talk, users):
    with ThreadPoolExecutor(len(users)) as threads:
        list(threads.map(talk, users))
