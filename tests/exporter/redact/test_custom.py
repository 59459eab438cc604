"""The user's own patterns and functions."""

import re
import traceback

import pytest

from playhead_exporter.redact import RuleFailedError
from tests.exporter.redact.personal import name_of, outline, redacting


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"(EMP|STF)-\d+", "EMP-1 and STF-22", "<pattern> and <pattern>"),
        (r"Dear (?P<value>\w+)", "Dear Ann,", "Dear <pattern>,"),
        (r"\d*", "a 12 b", "a <pattern> b"),
        (r"[a-z]{3,}", "ann@shop.com or bob", "<email> or <pattern>"),
        (r"To: .*", "To: ann@shop.com today", "<pattern> <email> <pattern>"),
        (r"CORP\\\w+", r"as CORP\nancy", "as <pattern>"),
        (r"[A-Z]{5,}", "password=swordfish1", "password=[REDACTED:credentials]"),
    ],
)
def test_a_pattern(pattern, text, expected):
    rules = "email", re.compile(pattern)
    once = redacting(*rules).text(text)
    assert outline(once) == expected
    assert redacting(*rules).text(once) == once


@pytest.mark.parametrize("mask", ["NAME", "", "*** ***", "<a person's name>"])
def test_what_a_function_removes_gets_a_pseudonym_whatever_it_writes(mask):
    redactor = redacting(lambda text: re.sub("Ann Lee|Bob Ray", mask, text))
    text = "Dear Ann Lee, please meet Bob Ray. Ann Lee"
    ann, bob = name_of("function", "Ann Lee"), name_of("function", "Bob Ray")
    assert redactor.text(text) == f"Dear {ann}, please meet {bob}. {ann}"


@pytest.mark.parametrize("function", [str.upper, lambda text: "gone", lambda text: text[:3]])
def test_a_function_cannot_alter_a_pseudonym(function):
    once = redacting("email", function).text("Write to ann@shop.com today")
    assert name_of("email", "ann@shop.com") in once
    assert "today" not in once
    assert redacting("email", function).text(once) == once


def raises(text):
    raise ValueError(text)


async def is_async(text):
    return text


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (raises, "raises raised ValueError"),
        (str.encode, "returned bytes"),
        (lambda text: None, "returned NoneType"),
        (is_async, "returned coroutine"),
    ],
)
def test_a_failing_function_is_named_and_the_text_is_not(function, problem):
    redactor, data = redacting(function), ["Ann Lee"]
    for _ in range(2):
        with pytest.raises(RuleFailedError, match=problem) as failure:
            redactor.data(data)
    assert failure.value.__context__ is None
    assert "Ann Lee" not in "".join(traceback.format_exception(failure.value))
