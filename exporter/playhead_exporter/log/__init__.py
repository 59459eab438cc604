"""The signed log and its bundles. `docs/format.md` specifies both."""

from importlib import import_module
from typing import TYPE_CHECKING

from playhead_exporter.log.records import Gap, Report, RunSummary, SignedRun, Step, Tampered

if TYPE_CHECKING:
    from playhead_exporter.log.bundle import is_bundle, read_bundle
    from playhead_exporter.log.bundling import write_bundle
    from playhead_exporter.log.examining import Readiness, readiness
    from playhead_exporter.log.reader import Log
    from playhead_exporter.log.trust import is_trusted, trusted_keys
    from playhead_exporter.log.verification import verify

__all__ = [
    "Gap",
    "Log",
    "Readiness",
    "Report",
    "RunSummary",
    "SignedRun",
    "Step",
    "Tampered",
    "is_bundle",
    "is_trusted",
    "read_bundle",
    "readiness",
    "trusted_keys",
    "verify",
    "write_bundle",
]

# These need SQLite, cryptography, protobuf or zstd, so they load on first use.
_MODULE_OF = {
    "Log": "reader",
    "Readiness": "examining",
    "is_bundle": "bundle",
    "is_trusted": "trust",
    "read_bundle": "bundle",
    "readiness": "examining",
    "trusted_keys": "trust",
    "verify": "verification",
    "write_bundle": "bundling",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
        return globals()[name]
