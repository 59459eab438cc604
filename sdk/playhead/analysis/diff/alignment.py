"""Pairs each call of one run with its counterpart in the other, parent by parent.

Siblings with equal inputs are paired first, in any order, which handles parallel work. The pairs
that kept their order are the *anchors*. The unpaired calls between two anchors form a segment,
which is aligned by similarity.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence

from playhead.analysis.diff.calls import DiffCall
from playhead.analysis.diff.replies import last_message

Match = tuple[DiffCall | None, DiffCall | None]
_Partners = dict[DiffCall, DiffCall]

_SLACK = 8
"""How far a call may move within a segment, beyond the difference in A's and B's lengths."""
_MAX_CELLS = 200_000


def align(root_a: DiffCall, root_b: DiffCall) -> list[Match]:
    """Return every call of both trees with its counterpart or None, parents first."""
    aligned: list[Match] = []
    pending: list[Match] = [(root_a, root_b)]
    while pending:
        aligned.append(match := pending.pop())
        old, new = (call.children if call else [] for call in match)
        if old or new:
            pending += reversed(list(_in_order(old, new, _pair_siblings(old, new))))
    return aligned


def _pair_siblings(old: Sequence[DiffCall], new: Sequence[DiffCall]) -> _Partners:
    # A failed attempt must not be paired in place of the retry that succeeded.
    partners = _pair([c for c in old if not c.retried], [c for c in new if not c.retried])
    _zip_by(lambda call: (call.input_hash, call.outcome_hash), old, new, partners)
    _zip_by(lambda call: call.input_hash, old, new, partners)
    # Where the request changed, its failed attempts changed with it.
    became = {call.input_hash: partner.input_hash for call, partner in partners.items()}
    attempts = {call: became.get(call.input_hash) for call in old if call.retried}
    attempts |= {call: call.input_hash for call in new if call.retried}
    _zip_by(lambda call: attempts.get(call, call), old, new, partners)
    return partners


def _pair(old: Sequence[DiffCall], new: Sequence[DiffCall]) -> _Partners:
    partners: _Partners = {}
    by_input = _grouped(new, lambda call: call.input_hash)
    for input_hash, group in _grouped(old, lambda call: call.input_hash).items():
        others = by_input.get(input_hash, [])
        if _in_parallel(group) and _in_parallel(others):
            _zip_by(lambda call: call.outcome_hash, group, others, partners)
            _zip_by(lambda call: call.lane, group, others, partners)
        if len(group) == len(others):
            _zip_by(lambda call: 0, group, others, partners)
    # If one change is repeated in every later prompt, equal outcomes still identify the calls.
    for left, right in list(_segments(old, new, partners)):
        by_outcome = _grouped(right, lambda call: call.outcome_hash)
        shared_inputs = {call.input_hash for call in left} & {call.input_hash for call in right}
        for outcome_hash, group in _grouped(left, lambda call: call.outcome_hash).items():
            both = [*group, *by_outcome.get(outcome_hash, ())]
            lone = len(group) == 1 and len(both) == 2
            if lone and not shared_inputs & {call.input_hash for call in both}:
                partners[both[0]] = both[1]
    _zip_by(lambda c: (c.identity, c.lane, c.outcome_hash) if c.lane else c, old, new, partners)
    for left, right in list(_segments(old, new, partners)):
        partners.update(_best_fit(left, right))
    # Calls that moved past others, or that changed in a lane that ran at another time.
    _zip_by(lambda call: call.input_hash, old, new, partners)
    _zip_by(lambda call: (call.identity, call.lane) if call.lane else call, old, new, partners)
    _zip_by(lambda call: call.identity if call.lane else call, old, new, partners)
    return partners


def _in_parallel(calls: Sequence[DiffCall]) -> bool:
    return len({call.lane for call in calls}) > 1


def _grouped(
    calls: Sequence[DiffCall], key: Callable[[DiffCall], Hashable]
) -> dict[Hashable, list[DiffCall]]:
    groups: defaultdict[Hashable, list[DiffCall]] = defaultdict(list)
    for call in calls:
        groups[key(call)].append(call)
    return groups


def _zip_by(
    key: Callable[[DiffCall], Hashable],
    old: Sequence[DiffCall],
    new: Sequence[DiffCall],
    partners: _Partners,
) -> None:
    """Pair each unpaired call of `old` with the next of `new` with its key, in `partners`."""
    taken = {partners[call] for call in old if call in partners}
    free = {k: deque(v) for k, v in _grouped([c for c in new if c not in taken], key).items()}
    for call in old:
        if call not in partners and (queue := free.get(key(call))):
            partners[call] = queue.popleft()


def _anchors(
    old: Sequence[DiffCall], new: Sequence[DiffCall], partners: _Partners
) -> list[tuple[int, int]]:
    """Return the longest sequence of pairs that kept their order, as (old, new) indexes."""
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


def _segments(
    old: Sequence[DiffCall], new: Sequence[DiffCall], partners: _Partners
) -> Iterator[tuple[list[DiffCall], list[DiffCall]]]:
    """Yield A's and B's unpaired calls between consecutive anchors, where both have some."""
    taken, i, j = set(partners.values()), 0, 0
    for next_i, next_j in [*_anchors(old, new, partners), (len(old), len(new))]:
        left = [call for call in old[i:next_i] if call not in partners]
        right = [call for call in new[j:next_j] if call not in taken]
        if left and right:
            yield left, right
        i, j = next_i + 1, next_j + 1


def _best_fit(old: Sequence[DiffCall], new: Sequence[DiffCall]) -> _Partners:
    """Return the order-preserving pairs with the highest total similarity; earliest on a tie."""
    partners: _Partners = {}
    low, high = min(len(new) - len(old), 0) - _SLACK, max(len(new) - len(old), 0) + _SLACK
    if len(old) * min(high - low, len(new)) > _MAX_CELLS:
        _zip_by(lambda call: call.input_hash, old, new, partners)
        _zip_by(lambda call: call.identity, old, new, partners)
        return partners
    best: dict[tuple[int, int], int] = {}
    paired = set()
    for i in reversed(range(len(old))):
        for j in reversed(range(max(i + low, 0), min(i + high + 1, len(new)))):
            best[i, j] = max(best.get((i + 1, j), 0), best.get((i, j + 1), 0))
            score = _similarity(old[i], new[j])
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


def _similarity(a: DiffCall, b: DiffCall) -> int:
    if a.identity != b.identity:
        return 0
    if a.input_hash == b.input_hash:
        # Ignore the outcomes: a polling loop that ended sooner got another result for this call.
        return 12 + (a.lane == b.lane)
    score = 1 + 3 * (a.outcome_hash == b.outcome_hash) + (a.lane == b.lane)
    newest = last_message(a.inputs)
    return score + 2 * (newest is not None and newest == last_message(b.inputs))


def _in_order(
    old: Sequence[DiffCall], new: Sequence[DiffCall], partners: _Partners
) -> Iterator[Match]:
    """Yield the matches in A's order. A call that only B has comes before B's next anchor."""
    taken, i, j = set(partners.values()), 0, 0
    for next_i, next_j in [*_anchors(old, new, partners), (len(old), len(new))]:
        yield from ((call, partners.get(call)) for call in old[i:next_i])
        yield from ((None, call) for call in new[j:next_j] if call not in taken)
        if next_i < len(old):
            yield old[next_i], new[next_j]
        i, j = next_i + 1, next_j + 1
