"""Finds the runs that go with those chosen for erasure, since they hold the same data."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import playhead_semconv as semconv
from playhead.recorder.run_tags import IDENTITIES
from playhead.runtime.sources.filters import RunFilter, TagFilter, tag_values
from playhead.runtime.sources.locations import RunSource
from playhead.runtime.sources.search import found_by_id, referring_to, search_in
from playhead_exporter.log import RunSummary

_LINKS = (semconv.RUN_SENDER, semconv.RUN_LINK)

Subject = Mapping[str, set[str]]
"""Whose data is being erased: the stored values of `user` and `session` that stand for them."""


@dataclass
class Family:
    """The runs to erase, each listed after the one that led to it, and the linked runs to spare."""

    sources: Sequence[RunSource]
    identities: Sequence[TagFilter]
    """The filters on `user` and `session`. Without any, no linked run is spared."""
    runs: dict[str, RunSummary] = field(default_factory=dict)
    spared: dict[str, RunSummary] = field(default_factory=dict)
    _subjects: dict[str, Subject] = field(default_factory=dict)

    def add(self, chosen: Sequence[RunSummary], *, whole: bool) -> None:
        """Add runs and their descendants. With `whole`, also the untagged runs around them."""
        new = [self._take(run, self._subject_of(run)) for run in chosen]
        while new:
            new = [*self._followers(new), *(self._untagged_around(new) if whole else ())]

    def _subject_of(self, run: RunSummary) -> Subject:
        subject = {"user": tag_values(run, "user")} if self.identities else {}
        return subject | {each.name: each.matching(run) for each in self.identities}

    def _take(self, run: RunSummary, subject: Subject) -> RunSummary:
        self.runs[run.id], self._subjects[run.id] = run, subject
        self.spared.pop(run.id, None)
        return run

    def _followers(self, runs: Sequence[RunSummary]) -> Iterator[RunSummary]:
        """Take the jobs, other services' runs, child processes and threads of these runs."""
        for link, parent, run in referring_to([each.id for each in runs], _LINKS, self.sources):
            if run.id in self.runs:
                continue
            subject = self._subjects[parent]
            others = _other_values(run, subject)
            # The parent served several, and started this run for one of the others.
            is_shared = any(others[name] <= tag_values(self.runs[parent], name) for name in others)
            # A job or service may know the user by another id. A worker goes on to serve others.
            if is_shared or ("user" in others and link == semconv.RUN_LINK):
                self.spared[run.id] = run
            else:
                aliases = {name: subject[name] | others[name] for name in others}
                yield self._take(run, {**subject, **aliases})

    def _untagged_around(self, runs: Sequence[RunSummary]) -> Iterator[RunSummary]:
        """Take the runs that sent or resumed these, if they do not say whose they are."""
        for run in runs:
            subject = self._subjects[run.id]
            sender = self._starter_of(run)
            if sender is None or sender.id in self.runs or sender.status == "erased":
                continue
            sent = (each for *_, each in referring_to([sender.id], _LINKS, self.sources))
            is_others = sender.id in self.spared or any(
                _other_values(each, subject) for each in (sender, *sent) if each.id not in self.runs
            )
            if is_others:
                self.spared[sender.id] = sender
            else:
                yield self._take(sender, subject)
        # A run that resumes another has its session, and starts with its state.
        sessions = sorted(set().union(*(tag_values(run, "session") for run in runs)) - {""})
        wanted = RunFilter.parse(sessions=sessions)
        for found in list(search_in(self.sources, wanted, None)) if sessions else ():
            if found.summary.id not in self.runs and "user" not in found.summary.tags:
                stated = found.recording.root.attributes if found.recording else {}
                resumed = self._subjects.get(stated.get(semconv.RUN_RESUMES, ""))
                if resumed is not None and not _other_values(found.summary, resumed):
                    yield self._take(found.summary, resumed)

    def _starter_of(self, run: RunSummary) -> RunSummary | None:
        """Return the run that sent this one's request or job or started its process, if here."""
        recording = found_by_id(run.id, self.sources).recording
        stated = recording.root.attributes if recording else {}
        parent = stated.get(semconv.RUN_LINK) if semconv.RUN_STARTED_BY in stated else None
        run_id = stated.get(semconv.RUN_SENDER, parent)
        if run_id is None or not any(source.holds(run_id) for source in self.sources):
            return None
        return found_by_id(run_id, self.sources).summary


def _other_values(run: RunSummary, subject: Subject) -> dict[str, set[str]]:
    """Return the run's user and session, each only if it is known not to be the subject's."""
    held = {name: tag_values(run, name) for name in IDENTITIES if subject.get(name)}
    return {name: values for name, values in held.items() if values and not values & subject[name]}


def needed_startups(
    chosen: Mapping[str, RunSummary], alive: Collection[str], sources: Sequence[RunSource]
) -> set[str]:
    """Return the chosen runs that a surviving run or a living process has as its start-up."""
    listings = list(referring_to(chosen, [semconv.RUN_STARTUP], sources))
    needed = {run.id for run in chosen.values() if run.is_startup and run.id in alive}
    while more := {
        startup
        for _, startup, run in listings
        if startup not in needed and (run.id in needed or run.id not in chosen)
    }:
        needed |= more
    return needed
