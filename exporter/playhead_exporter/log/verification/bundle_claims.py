"""The sentences in which `verify` says what a bundle does and does not prove about its runs."""

from collections.abc import Iterator
from dataclasses import dataclass

from playhead_exporter.log.format.endings import RunEnding


@dataclass
class BundleClaims:
    """The facts about a bundle that decide those sentences, filled in as it is read."""

    has_list: bool = True
    linked_runs: int = 0
    ending: RunEnding | None = None
    """Whether the first run is finished. Only tracked if the bundle has no signed list."""
    is_derived: bool = False
    source: str | None = None
    """For a derived bundle, the id of the run that it says it was made from."""

    @property
    def shown(self) -> dict[str, str]:
        """Replacement descriptions for the steps that differ in a bundle with no signed list."""
        if self.has_list:
            return {}
        return {
            "signatures": "the checkpoint is signed",
            "index": "nothing to compare: the bundle has no signed list",
            "completeness": "the run's entries are numbered without a break, and it is finished",
        }

    def proven(self) -> Iterator[str]:
        count = self.linked_runs
        if self.has_list:
            yield "The signer listed them as all that the run had when the bundle was made."
            if count:
                yield f"The signer listed the linked runs ({count}) with it, and each leads to it."
            return
        yield "No entry is missing, added or moved from the run's start to its end."
        if self.ending and self.ending.counted:
            yield f"Each node that the run counted at its end ({self.ending.counted}) is there."
        if count:
            yield (
                f"Each linked run ({count}) leads to it, and lacks no entry before the last one "
                "that is there."
            )

    def not_proven(self) -> Iterator[str]:
        if self.is_derived:
            source = f"run {self.source}" if self.source else "another recording"
            yield f"That this run happened: it is derived. Its signer made it from {source}."
            yield "Anything about that source: what it held, who signed it, or what was changed."
        if self.has_list:
            yield "That the run got no more entries later, or that the log holds it still."
            if self.linked_runs:
                yield "That its child processes recorded no runs but those in the bundle."
            return
        yield (
            "That no entry from after a run's end was left out, such as a late result or a gap: "
            "the bundle has no signed list, so anyone may have put it together."
        )
        yield (
            "That no linked run, or the end of one, was left out. A replay does not check the "
            "code of a child program whose linked run is missing."
        )
        yield "That the log had no earlier keys than those shown."
        yield "That the log holds the run still."
