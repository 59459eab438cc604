"""Finds the other runs that a replay needs: its child processes', and its process's start-up."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import playhead_semconv as semconv
from playhead.envelope.recording import Recording
from playhead.runtime.sources import locations
from playhead.runtime.sources.locations import LogSource, RunSource
from playhead.runtime.sources.span_files import SpanFiles

# How long after its parent's last event a child may begin a run, and still be found in a log.
_AFTER_THE_END_NS = 60 * 10**9
# An incomplete run may have waited for its children long after its last event.
_AFTER_INCOMPLETE_NS = 3600 * 10**9
# Also search this long before the parent's start, in case the clock was set back.
_BEFORE_THE_START_NS = 60 * 10**9


def with_linked(recording: Recording, sources: Sequence[RunSource]) -> Recording:
    """Return the recording with `linked` set to its descendants and start-ups in `sources`."""
    if recording.linked:
        return recording
    runs = list(_descendants(recording, sources)) if _may_have_children(recording) else []
    listed = (
        x for run in (recording, *runs) for x in run.root.attributes.get(semconv.RUN_STARTUP, ())
    )
    # One that has been erased is left out. A replay says so if it misses it.
    ids = [id for id in dict.fromkeys(listed) if any(source.holds(id) for source in sources)]
    runs += _read(ids, sources)
    return replace(recording, linked=locations.in_starting_order(runs)) if runs else recording


def _may_have_children(run: Recording) -> bool:
    stated = run.root.attributes.get(semconv.RUN_HAS_CHILDREN)
    return bool(stated) or (run.status == "incomplete" and not run.foreign)


def _descendants(first: Recording, sources: Sequence[RunSource]) -> Iterator[Recording]:
    """Yield the runs of the child processes of `first`, then those of their children, and so on."""
    searched = _event_times(first)[0] - _BEFORE_THE_START_NS
    unsearched = sources
    family, seen, generation = {first.id}, {first.id}, [first]
    waiting: defaultdict[str, list[str]] = defaultdict(list)
    while generation:
        ids = [id for run in generation for id in waiting.pop(run.id, ())]
        if (until := max(map(_latest_child_start, generation))) > searched:
            for source in unsearched:
                for id, link in source.links(range(searched, until)):
                    (ids if link in family else waiting[link]).append(id)
            # Files have no time index, and have already returned all their links.
            unsearched = [source for source in sources if isinstance(source, LogSource)]
            searched = until
        ids = [id for id in dict.fromkeys(ids) if id not in seen]
        seen.update(ids)
        # A run continued by a thread or task is linked too, but is not a child process's.
        generation = [x for x in _read(ids, sources) if semconv.RUN_STARTED_BY in x.root.attributes]
        family.update(run.id for run in generation)
        yield from generation


def _read(ids: Sequence[str], sources: Sequence[RunSource]) -> Iterator[Recording]:
    for source in sources:
        if isinstance(source, SpanFiles):
            source.prefetch(ids)  # Otherwise a large file would be read again for each run.
    return (locations.read_merged(id, locations.sources_holding(id, sources))[0] for id in ids)


def _latest_child_start(run: Recording) -> int:
    broke_off = run.status == "incomplete"
    return _event_times(run)[-1] + (_AFTER_INCOMPLETE_NS if broke_off else _AFTER_THE_END_NS)


def _event_times(run: Recording) -> list[int]:
    return sorted(t for node in run.nodes for t in (node.start_ns, node.end_ns) if t) or [0]
