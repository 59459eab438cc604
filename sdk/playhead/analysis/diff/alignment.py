"""Pairs the calls of two trees.

Equal requests are paired first, in whatever order they were made, which takes care of work done in
parallel. Those that kept their order then cut the rest into stretches, which are aligned by what
their calls have in common.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence

from playhead.analysis.diff.calls import Call
from playhead.analysis.diff.replies import last_message

Match = tuple[Call | None, Call | None]
_Partners = dict[Call, Call]

_SLACK = 8
"""By how many calls a stretch may drift, beyond the difference in length."""
_MAX_CELLS = 200_000


def align(root_a: Call, root_b: Call) -> list[Match]:
    """Every call of both trees, parents first."""
    aligned: list[Match] = []
    pending: list[Match] = [(root_a, root_b)]
    while pending:
        aligned.append(match := pending.pop())
        old, new = (call.children if call else [] for call in match)
        if old or new:
            pending += reversed(list(_in_order(old, new, _siblings(old, new))))
    return aligned


def _siblings(old: Sequence[Call], new: Sequence[Call]) -> _Partners:
    # An attempt that was retried must not take the place of the one that got through.
    partners = _pair([c for c in old if not c.retried], [c for c in new if not c.retried])
    _zip_by(lambda call: (call.question, call.answer), old, new, partners)
    _zip_by(lambda call: call.question, old, new, partners)
    # Where the request changed, its failed attempts changed with it.
    became = {call.question: partner.question for call, partner in partners.items()}
    attempts = {call: became.get(call.question) for call in old if call.retried}
    attempts |= {call: call.question for call in new if call.retried}
    _zip_by(lambda call: attempts.get(call, call), old, new, partners)
    return partners


def _pair(old: Sequence[Call], new: Sequence[Call]) -> _Partners:
    partners: _Partners = {}
    askers = _grouped(new, lambda call: call.question)
    for question, group in _grouped(old, lambda call: call.question).items():
        others = askers.get(question, [])
        if _in_parallel(group) and _in_parallel(others):
            _zip_by(lambda call: call.answer, group, others, partners)
            _zip_by(lambda call: call.lane, group, others, partners)
        if len(group) == len(others):
            _zip_by(lambda call: 0, group, others, partners)
    # Where every later prompt carries a change along, the answers still show which call is which.
    for left, right in list(_stretches(old, new, partners)):
        answerers = _grouped(right, lambda call: call.answer)
        asked_again = {call.question for call in left} & {call.question for call in right}
        for answer, group in _grouped(left, lambda call: call.answer).items():
            both = [*group, *answerers.get(answer, ())]
            lone = len(group) == 1 and len(both) == 2
            if lone and not asked_again & {call.question for call in both}:
                partners[both[0]] = both[1]
    _zip_by(
        lambda call: (call.sort, call.lane, call.answer) if call.lane else call, old, new, partners
    )
    for left, right in list(_stretches(old, new, partners)):
        partners.update(_best_fit(left, right))
    # What was moved past other calls, or changed in a lane that ran at another time.
    _zip_by(lambda call: call.question, old, new, partners)
    _zip_by(lambda call: (call.sort, call.lane) if call.lane else call, old, new, partners)
    _zip_by(lambda call: call.sort if call.lane else call, old, new, partners)
    return partners


def _in_parallel(calls: Sequence[Call]) -> bool:
    return len({call.lane for call in calls}) > 1


def _grouped(calls: Sequence[Call], key: Callable[[Call], Hashable]) -> dict[Hashable, list[Call]]:
    groups: defaultdict[Hashable, list[Call]] = defaultdict(list)
    for call in calls:
        groups[key(call)].append(call)
    return groups


def _zip_by(
    key: Callable[[Call], Hashable], old: Sequence[Call], new: Sequence[Call], partners: _Partners
) -> None:
    """Pair the calls that are still single and have the same key, in order."""
    taken = {partners[call] for call in old if call in partners}
    free = {k: deque(v) for k, v in _grouped([c for c in new if c not in taken], key).items()}
    for call in old:
        if call not in partners and (queue := free.get(key(call))):
            partners[call] = queue.popleft()


def _anchors(
    old: Sequence[Call], new: Sequence[Call], partners: _Partners
) -> list[tuple[int, int]]:
    """The places of the most pairs that are in the same order in both runs."""
    place = {call: index for index, call in enumerate(new)}
    ends: list[int] = []
    last: list[tuple[int, int]] = []
    before: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in ((i, place[partners[call]]) for i, call in enumerate(old) if call in partners):
        length = bisect_left(ends, pair[1])
        before[pair] = last[length - 1] if length else None
        ends[length : length + 1], last[length : length + 1] = [pair[1]], [pair]
    chain, link = [], last[-1] if last else None
    while link:
        chain.append(link)
        link = before[link]
    return chain[::-1]


def _stretches(
    old: Sequence[Call], new: Sequence[Call], partners: _Partners
) -> Iterator[tuple[list[Call], list[Call]]]:
    """The single calls between each two anchors, where both runs have some."""
    taken, i, j = set(partners.values()), 0, 0
    for next_i, next_j in [*_anchors(old, new, partners), (len(old), len(new))]:
        left = [call for call in old[i:next_i] if call not in partners]
        right = [call for call in new[j:next_j] if call not in taken]
        if left and right:
            yield left, right
        i, j = next_i + 1, next_j + 1


def _best_fit(old: Sequence[Call], new: Sequence[Call]) -> _Partners:
    """The pairing in order that has most in common. Of equal ones, it takes the earliest."""
    partners: _Partners = {}
    low, high = min(len(new) - len(old), 0) - _SLACK, max(len(new) - len(old), 0) + _SLACK
    if len(old) * min(high - low, len(new)) > _MAX_CELLS:
        _zip_by(lambda call: call.question, old, new, partners)
        _zip_by(lambda call: call.sort, old, new, partners)
        return partners
    best: dict[tuple[int, int], int] = {}
    paired = set()
    for i in reversed(range(len(old))):
        for j in reversed(range(max(i + low, 0), min(i + high + 1, len(new)))):
            best[i, j] = max(best.get((i + 1, j), 0), best.get((i, j + 1), 0))
            score = _likeness(old[i], new[j])
            if score and (total := score + best.get((i + 1, j + 1), 0)) >= best[i, j]:
                best[i, j] = total
                paired.add((i, j))
    i = j = 0
    while best.get((i, j)):
        if (i, j) in paired:
            partners[old[i]] = new[j]
            i, j = i + 1, j + 1
        elif best.get((i + 1, j)) == best[i, j]:
            i += 1
        else:
            j += 1
    return partners


def _likeness(a: Call, b: Call) -> int:
    if a.sort != b.sort:
        return 0
    if a.question == b.question:
        # Whatever the answers: a poll that ended sooner got another result, and dropped no call.
        return 12 + (a.lane == b.lane)
    score = 1 + 3 * (a.answer == b.answer) + (a.lane == b.lane)
    newest = last_message(a.asked)
    return score + 2 * (newest is not None and newest == last_message(b.asked))


def _in_order(old: Sequence[Call], new: Sequence[Call], partners: _Partners) -> Iterator[Match]:
    """A's order, with each added call before the anchor that follows it in B."""
    taken, i, j = set(partners.values()), 0, 0
    for next_i, next_j in [*_anchors(old, new, partners), (len(old), len(new))]:
        yield from ((call, partners.get(call)) for call in old[i:next_i])
        yield from ((None, call) for call in new[j:next_j] if call not in taken)
        if next_i < len(old):
            yield old[next_i], new[next_j]
        i, j = next_i + 1, next_j + 1
