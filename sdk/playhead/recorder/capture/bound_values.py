"""Finds the column that each parameter or string of an SQL statement is set or compared to."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_STRINGS = {
    "standard": r"[eE]'(?:[^'\\]|\\.|'')*+'|'(?:[^']|'')*+'",
    "mysql": r"'(?:[^'\\]|\\.|'')*+'",
}
_TOKENS = {
    dialect: re.compile(
        rf"""\s++|--[^\n]*+|/\*.*?(?:\*/|\Z)|::\s*+\w++(?:\s*+\(\d++\))?(?:\[\])?|%%|[@#-]>>?
        |(?P<string>{string})
        |(?P<parameter>%[sbt]|%\(\w++\)[sbt]|[$?]\d++|\?(?![|&])|(?<![\w\]])[:@$][A-Za-z_]\w*+)
        |(?P<name>"[^"]*+"|`[^`]*+`|\w++)
        |(?P<other>[<>!=]++|.)""",
        re.S | re.X,
    )
    for dialect, string in _STRINGS.items()
}
_COMPARISONS = frozenset({"=", "==", "<>", "!=", "<=>", "LIKE", "ILIKE", "IN", "IS"})
_ENDS_A_VALUE = frozenset(
    {",", ";", "AND", "OR", "WHERE", "FROM", "RETURNING", "ORDER", "GROUP", "HAVING", "LIMIT"}
    | {"OFFSET", "JOIN", "ON", "UNION", "THEN", "ELSE", "END", "FOR", "SET", "AS"}
)


class BoundValue(NamedTuple):
    """A parameter or a string in a statement. `column` is empty if it is bound to none."""

    column: str
    key: int | str | None
    """A parameter's position or name. None for a string."""
    start: int
    end: int


def bound_values(statement: str, system: str) -> list[BoundValue]:
    """Return the statement's parameters and strings, in order. A string's span has no quotes."""
    pattern = _TOKENS["mysql" if system == "mysql" else "standard"]
    tokens = [each for each in pattern.finditer(statement) if each.lastgroup]
    words = [each[0].upper() for each in tokens]
    columns = dict(_compared(tokens, words)) | dict(_inserted(tokens, words))
    found, position = [], 0
    for index, token in enumerate(tokens):
        column, text = columns.get(index, "").strip('"`'), token[0]
        if token.lastgroup == "string":
            start = token.start() + text.index("'") + 1
            found.append(BoundValue(column, None, start, token.end() - 1))
        elif token.lastgroup == "parameter":
            key: int | str = text[2:-2] if text.startswith("%(") else text[1:]
            if text in ("%s", "%b", "%t", "?"):
                key, position = position, position + 1
            elif text[1:].isdigit():
                key = int(key) - 1
            found.append(BoundValue(column, key, *token.span()))
    return found


def _compared(tokens: list[re.Match[str]], words: list[str]) -> Iterator[tuple[int, str]]:
    """Yield the index of each token in the `...` of `column = ...`, with the column."""
    open_columns = [""]  # One for each level of brackets.
    for index, word in enumerate(words):
        if word == "(":
            open_columns.append("")
        elif word == ")":
            open_columns = open_columns[:-1] or [""]
        elif word in _ENDS_A_VALUE:
            open_columns[-1] = ""
        elif word in _COMPARISONS and index:
            before = index - 1
            while before and words[before] in (")", "NOT"):  # As in `lower(email) NOT IN`.
                before -= 1
            if tokens[before].lastgroup == "name":
                open_columns[-1] = tokens[before][0]
            elif column := _name_after(tokens, words, index):
                yield before, column
        elif column := next(filter(None, reversed(open_columns)), ""):
            yield index, column


def _name_after(tokens: list[re.Match[str]], words: list[str], index: int) -> str:
    """Return the column in `? = users.token`, given the index of the `=`."""
    while words[index + 2 : index + 3] == ["."]:
        index += 2
    return "".join(each[0] for each in tokens[index + 1 : index + 2] if each.lastgroup == "name")


def _inserted(tokens: list[re.Match[str]], words: list[str]) -> Iterator[tuple[int, str]]:
    """Yield the index of each token in the rows of an INSERT, with the column at its position."""
    columns: list[str] = []
    state, depth, position = "", 0, 0
    for index, word in enumerate(words):
        if word in ("INTO", "INSERT"):
            state, columns = "table", []
        elif state == "table" and word in ("(", "VALUES", "SELECT"):
            state = "columns" if word == "(" else ""
        elif state == "columns":
            state = "before rows" if word == ")" else state
            columns += [tokens[index][0]] if tokens[index].lastgroup == "name" else []
        elif state in ("before rows", "select") and word in ("VALUES", "UNNEST"):
            state, depth = "rows", 0
        elif state == "before rows" and word == "SELECT":
            state, depth, position = "select", 1, 0
        elif state == "select" and depth == 1 and word == "FROM":
            state = "before rows"
        elif state in ("rows", "select"):
            if word in ("(", "[", ")", "]"):
                position = position if depth else 0
                depth += 1 if word in ("(", "[") else -1
            elif word == ",":
                position += depth == 1
            elif depth <= 0:
                state = ""
            elif position < len(columns):
                yield index, columns[position]
