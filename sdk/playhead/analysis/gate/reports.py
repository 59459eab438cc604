"""Formats the gate's result as JSON, JUnit XML or Markdown, escaping recorded text for each."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from playhead.analysis.gate.results import GateResult, Row, Scenario, format_counts
from playhead.envelope.difference import printable

MARKS = {"survived": "ok", "failed": "FAIL", "inconclusive": "?"}
LEGEND = "Key: ok is survived, ? inconclusive, and a blank was not run"
SECTIONS = {
    "broken": "Recordings that do not replay",
    "still_fails": "Recorded failures that still fail (not in the score)",
    "skipped": "Skipped",
}

_ACTIVE_IN_MARKDOWN = re.compile(
    r"[\\`*\[\]<|&~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.I
)
_XML_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
_NOT_IN_XML = re.compile("[\ufffe\uffff]")


def as_json(verdict: GateResult) -> dict[str, Any]:
    rules, counts = verdict.rules, verdict.counts
    return {
        "passed": verdict.passed,
        "score": verdict.score,
        "coverage": verdict.coverage,
        "survived": counts["survived"],
        "failed": counts["failed"],
        "inconclusive": counts["inconclusive"],
        "min_score": rules.min_score,
        "min_coverage": rules.min_coverage,
        "seed": rules.seed,
        "limit": rules.limit,
        "objections": verdict.objections,
        "regressions": verdict.regressions,
        "recordings": [asdict(row) for row in verdict.rows],
    }


def grid(row: Row) -> tuple[list[str], dict[str, list[str]]]:
    """Return a recording's result table: the faults (columns), and each node's row of `MARKS`."""
    faults = sorted({each.fault for each in row.scenarios})
    marks: dict[str, list[str]] = {}
    for each in row.scenarios:
        line = marks.setdefault(each.node, [""] * len(faults))
        line[faults.index(each.fault)] = MARKS[each.outcome]
    return faults, marks


def failures(row: Row) -> list[Scenario]:
    """Return the scenarios that failed, or that survived in the baseline report and now do not."""
    return [each for each in row.scenarios if each.outcome == "failed" or each.regressed]


def reason_text(found: Row | Scenario) -> str:
    """Return the reason for a result, noting first if it is a regression from the baseline."""
    return ("It survived in the baseline. " if found.regressed else "") + found.reason


def as_junit(verdict: GateResult) -> str:
    """Return JUnit XML with a suite for each recording, and one whose only test is the verdict."""
    top = Element("testsuites", name="playhead gate")
    suite = SubElement(top, "testsuite", name="gate")
    mark = None if verdict.passed else "failure"
    _case(suite, "verdict", mark, " ".join(verdict.objections), verdict.summary)
    for row in verdict.rows:
        suite = SubElement(top, "testsuite", name=_xml(row.name))
        mark = {"holds": None, "broken": "error"}.get(row.status, "skipped")
        _case(suite, "replay", "failure" if row.regressed else mark, reason_text(row), row.command)
        for each in row.scenarios:
            mark = {"failed": "failure", "inconclusive": "skipped"}.get(each.outcome)
            mark = "failure" if each.regressed else mark
            _case(suite, each.name, mark, reason_text(each), each.command)
    for element in (top, *top):
        tags = Counter(each.tag for each in element.iter())
        for attribute, tag in _XML_TOTALS.items():
            element.set(attribute, str(tags[tag]))
    indent(top)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(top, "unicode")}\n'


def _case(suite: Element, name: str, mark: str | None, why: str, text: str) -> None:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=_xml(name))
    if mark is not None:
        SubElement(case, mark, message=_xml(why)).text = _xml(text)


def _xml(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", "\n".join(map(printable, text.split("\n"))))


def as_markdown(verdict: GateResult) -> str:
    return "\n".join(_markdown(verdict)) + "\n"


def _markdown(verdict: GateResult) -> Iterator[str]:
    yield f"## The gate {'passes' if verdict.passed else 'does not pass'}\n"
    yield f"{verdict.summary}\n"
    yield from (f"- {_text(objection)}" for objection in verdict.objections)
    for status, heading in SECTIONS.items():
        if rows := [row for row in verdict.rows if row.status == status]:
            yield f"\n### {heading}\n"
            yield from (_item(row.name, reason_text(row), row.command) for row in rows)
    for row in verdict.rows:
        if not row.scenarios:
            continue
        faults, marks = grid(row)
        yield f"\n### {_text(row.name)}\n\n{format_counts(row.counts)}. {LEGEND}.\n"
        yield f"| node | {' | '.join(map(_text, faults))} |\n{'|---' * (len(faults) + 1)}|"
        yield from (f"| {_text(node)} | {' | '.join(line)} |" for node, line in marks.items())
        yield ""
        yield from (_item(each.name, reason_text(each), each.command) for each in failures(row))


def _item(name: str, reason: str, command: str) -> str:
    item = f"- **{_text(name)}**: " + "<br>".join(_text(line) for line in reason.split("\n"))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", command))])
    return f"{item}\n  {fence}sh\n  {printable(command)}\n  {fence}" if command else item


def _text(text: str) -> str:
    escaped = _ACTIVE_IN_MARKDOWN.sub(r"\\\g<0>", printable(text))
    return escaped.replace("\\<", "&lt;")  # Some renderers pass a tag on, backslash or not.
