"""Loads several runs as a group: those of a session or a user, or all that a file holds."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import playhead_semconv as semconv
from playhead.envelope.recording import Recording
from playhead.envelope.selectors import Selector
from playhead.replayer.options import Options
from playhead.runtime.sources import load, locations
from playhead.runtime.sources.filters import RunFilter, tag_values
from playhead.runtime.sources.linked_runs import with_linked
from playhead.runtime.sources.locations import BundleSource, RunSource
from playhead.runtime.sources.refs import Logs
from playhead.runtime.sources.search import referring_to, search_in
from playhead.runtime.sources.span_files import SpanFiles, summary_of
from playhead_exporter import log as signed_log


@dataclass(frozen=True)
class RunGroup:
    """One run or several, each with its linked runs, in order of starting."""

    runs: tuple[Recording, ...]
    sources: Mapping[str, RunSource | None] = field(default_factory=dict)
    """Where each run was found, by id. It is None for a run that was merged from several."""

    @classmethod
    def of(cls, found: Iterable[tuple[Recording, RunSource | None]]) -> RunGroup:
        """Group runs with their sources. One that is among another's linked runs is left there."""
        pairs = list(found)
        inner = {each.id for run, _ in pairs for each in run.linked}
        runs = locations.in_starting_order(run for run, _ in pairs if run.id not in inner)
        return cls(runs, {run.id: source for run, source in pairs})

    @cached_property
    def turns(self) -> tuple[Recording, ...]:
        """The runs other than the jobs and requests that one of the group's runs sent."""
        ids = {run.id for run in self.all_runs}
        return tuple(run for run in self.runs if _sender(run) not in ids) or self.runs

    @cached_property
    def linked(self) -> tuple[Recording, ...]:
        """The linked runs of all the runs, each once."""
        return tuple({each.id: each for run in self.runs for each in run.linked}.values())

    @property
    def all_runs(self) -> tuple[Recording, ...]:
        return *self.runs, *self.linked

    def caused_by(self, turn: Recording) -> tuple[Recording, ...]:
        """Return the runs of the jobs, services and programs that a turn started, at any depth."""
        turns = {run.id for run in self.turns}
        found, parents = dict[str, Recording](), {turn.id}
        while parents:
            below = [run for run in self.all_runs if run.link in parents]
            parents = {run.id for run in below} - turns - found.keys()
            found |= {run.id: run for run in below if run.id in parents}
        return locations.in_starting_order(found.values())

    def options_for(self, run: Recording, options: Options) -> Options:
        """Return the options less the selectors that name only nodes of the group's other runs."""

        def names_others(selector: Selector) -> bool:
            if any(selector.pick(each.nodes) for each in (run, *run.linked)):
                return False
            return any(selector.pick(each.nodes) for each in self.all_runs)

        return options.without_selectors(names_others)

    def joined(self) -> Recording:
        """Return the first run with all others as its linked runs, to edit them all at once."""
        return replace(self.runs[0], linked=self.all_runs[1:])

    def edited(self, joined: Recording) -> RunGroup:
        """Return the group with each run replaced by its copy in an edited `joined()`."""
        copies = zip(self.all_runs, (joined, *joined.linked), strict=True)
        new = {run.id: copy for run, copy in copies}
        return RunGroup(
            tuple(
                replace(new[run.id], linked=tuple(new[each.id] for each in run.linked))
                for run in self.runs
            )
        )


def _sender(run: Recording) -> str | None:
    return run.root.attributes.get(semconv.RUN_SENDER)


def matching(wanted: RunFilter, log: Logs) -> RunGroup:
    """Return the runs that match a filter, with the jobs and requests that they sent, if any."""
    sources = locations.open_sources(log)
    found: dict[str, tuple[Recording, RunSource | None]] = {}
    new = {run.summary.id: run.summary for run in search_in(sources, wanted, None)}
    while new := {id: run for id, run in new.items() if id not in found and run.status != "erased"}:
        found |= {x: locations.read_merged(x, locations.sources_holding(x, sources)) for x in new}
        new = {run.id: run for id, run in _sent_by(new, sources) if _is_for(run, new[id])}
    return _with_linked(found.values(), sources)


def _sent_by(
    ids: Collection[str], sources: Sequence[RunSource]
) -> Iterator[tuple[str, signed_log.RunSummary]]:
    """Yield each run that one of these sent, after the id of its sender."""
    yield from ((id, run) for _, id, run in referring_to(ids, [semconv.RUN_SENDER], sources))
    for bundle in (source for source in sources if isinstance(source, BundleSource)):
        runs = map(bundle.read, bundle.main_ids())
        yield from ((id, summary_of(run)) for run in runs if (id := _sender(run)) and id in ids)


def _is_for(run: signed_log.RunSummary, sender: signed_log.RunSummary) -> bool:
    """Return whether a sent run surely holds no one's data but that of its sender's user."""
    served_one = all(len(tag_values(sender, name)) <= 1 for name in ("user", "session"))
    return served_one and tag_values(run, "user") <= tag_values(sender, "user")


def named(ref: str | os.PathLike[str], log: Logs = None) -> RunGroup:
    """Return the run that `ref` names, or all the runs of a file that holds a session's."""
    if load.is_run_ref(ref) or not os.path.isfile(ref):
        return RunGroup.of([load.locate(ref, log)])
    (source,) = locations.open_sources(Path(ref))
    ids = source.main_ids() if isinstance(source, BundleSource | SpanFiles) else []
    if len(ids) > 1 and (isinstance(source, BundleSource) or _share_a_session(source, ids)):
        return _with_linked([(source.read(run_id), source) for run_id in ids], [source])
    return RunGroup.of([load.only_run(Path(ref), source)])


def started_by(recording: Recording, ref: str | None, log: Logs) -> list[signed_log.RunSummary]:
    """Return the runs of the jobs, services, processes and threads that the run `ref` started."""
    found = {
        run.id: summary_of(run)
        for run in recording.linked
        if run.root.attributes.get(semconv.RUN_LINK) == recording.id
    }
    if ref is not None and load.is_run_ref(ref):
        links = semconv.RUN_SENDER, semconv.RUN_LINK
        sent = referring_to([recording.id], links, locations.open_sources(log))
        found = {run.id: run for *_, run in sent} | found
    return sorted(found.values(), key=lambda run: run.started_ns)


def _share_a_session(source: RunSource, ids: Sequence[str]) -> bool:
    runs: Iterable[signed_log.RunSummary] = source.newest(("ok",), range(2**63))
    shared: dict[str, object] | None = None
    for run in (each for each in runs if each.id in ids):
        tags = {name: run.tags[name] for name in ("session", "user") if name in run.tags}
        shared = {k: v for k, v in tags.items() if shared is None or shared.get(k) == v}
        if not shared:
            return False
    return True


def _with_linked(
    found: Iterable[tuple[Recording, RunSource | None]], sources: Sequence[RunSource]
) -> RunGroup:
    # A bundle is self-contained: nothing from elsewhere is added to what its signer listed.
    return RunGroup.of(
        (with_linked(run, [source] if isinstance(source, BundleSource) else sources), source)
        for run, source in found
    )
