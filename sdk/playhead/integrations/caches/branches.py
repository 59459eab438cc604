"""Reads a function's bytecode, to tell which of its instructions run only after a cache miss.

If a write is one of them, so is every call since the miss, and those calls filled the entry.
Otherwise some may be the request's own, such as the query for its user, which no other run may get.
"""

from __future__ import annotations

import dis
import re
from bisect import bisect_right
from functools import lru_cache
from types import CodeType

_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)
_ENDS = re.compile(r"RETURN_(VALUE|CONST)|RAISE_VARARGS|RERAISE|JUMP_(FORWARD|BACKWARD.*)")
# All that `if value`, `if value is None` and `if value is self.MISSING` are compiled to.
_PRESENCE_TEST = re.compile(
    r"(LOAD|STORE)_(FAST.*|DEREF)|LOAD_(CONST|GLOBAL|ATTR)|IS_OP|TO_BOOL|UNARY_NOT"
    r"|COPY|NOP|PRECALL|POP_TOP|EXTENDED_ARG|JUMP_FORWARD"
)
_WRITES = ("set", "add", "setdefault")


class _Flow:
    """A function's instructions by index, and the paths between them that raise no exception."""

    def __init__(self, code: CodeType) -> None:
        self.steps = list(dis.get_instructions(code))
        self._offsets = [each.offset for each in self.steps]

    def index(self, offset: int) -> int:
        return bisect_right(self._offsets, offset) - 1

    def after(self, at: int) -> list[int]:
        step = self.steps[at]
        onwards = [] if _ENDS.fullmatch(step.opname) or at + 1 == len(self.steps) else [at + 1]
        return onwards + ([self.index(step.argval)] if step.opcode in _JUMPS else [])

    def reached(self, starts: list[int], without: int) -> set[int]:
        seen, waiting = set(), list(starts)
        while waiting:
            if (at := waiting.pop()) not in seen and at != without:
                seen.add(at)
                waiting += self.after(at)
        return seen

    def branches(self, look_up: int) -> list[int]:
        """Return both ways on from the `if` that directly tests whether a look-up found a value."""
        at, untested = look_up + 1, None
        while len(ways := self.after(at)) == 1:
            step = self.steps[at]
            if not (_PRESENCE_TEST.fullmatch(step.opname) or self._leaves_a_with_block(at)):
                return []
            if step.opname in ("STORE_FAST", "STORE_DEREF"):
                if untested is not None:
                    return []
                untested = None if self.steps[at - 1].opname == "COPY" else step.argval
            elif step.argval == untested:
                untested = None
            at = ways[0]
        return ways if untested is None and "_IF_" in self.steps[at].opname else []

    def _leaves_a_with_block(self, at: int) -> bool:
        before = [x for x in self.steps[max(at - 4, 0) : at] if x.opname != "PRECALL"][-3:]
        are_none = all(x.opname == "LOAD_CONST" and x.argval is None for x in before)
        return self.steps[at].opname == "CALL" and are_none


@lru_cache(maxsize=256)
def may_write(code: CodeType) -> bool:
    steps = dis.get_instructions(code)
    return any(x.opname == "STORE_SUBSCR" or x.argval in _WRITES for x in steps)


@lru_cache(maxsize=256)
def runs_only_after_a_miss(code: CodeType, look_up: int, write: int, has_raised: bool) -> bool:
    """`look_up` and `write` are offsets, and `has_raised` says that the miss was a `KeyError`."""
    flow = _Flow(code)
    look_up, write = flow.index(look_up), flow.index(write)
    if has_raised:
        return write not in flow.reached(flow.after(look_up), look_up)
    return sum(write in flow.reached([way], look_up) for way in flow.branches(look_up)) == 1
