"""The signed log and its bundles. `docs/format.md` specifies both."""

from typing import TYPE_CHECKING

from playhead_exporter.lazy import on_first_use
from playhead_exporter.log.records import (
    Busy,
    Erased,
    Gap,
    Head,
    Report,
    RunSummary,
    SignedRun,
    Step,
    Tampered,
)

if TYPE_CHECKING:
    from playhead_exporter.log.bundle import is_bundle
    from playhead_exporter.log.bundle_audit import read_bundle
    from playhead_exporter.log.bundling import write_bundle
    from playhead_exporter.log.erasing import erase
    from playhead_exporter.log.examining import Readiness, readiness
    from playhead_exporter.log.keeping import keep_checkpoint
    from playhead_exporter.log.keys import exposed_key_files
    from playhead_exporter.log.reader import Log, is_log
    from playhead_exporter.log.rotating import Rotation, rotate
    from playhead_exporter.log.trust import Trust, is_trusted, trust_in, trusted_keys
    from playhead_exporter.log.verification import verify

__all__ = [
    "Busy",
    "Erased",
    "Gap",
    "Head",
    "Log",
    "Readiness",
    "Report",
    "Rotation",
    "RunSummary",
    "SignedRun",
    "Step",
    "Tampered",
    "Trust",
    "erase",
    "exposed_key_files",
    "is_bundle",
    "is_log",
    "is_trusted",
    "keep_checkpoint",
    "read_bundle",
    "readiness",
    "rotate",
    "trust_in",
    "trusted_keys",
    "verify",
    "write_bundle",
]

# These need SQLite, cryptography, protobuf or zstd.
_MODULE_OF = {
    "Log": "reader",
    "Readiness": "examining",
    "Rotation": "rotating",
    "Trust": "trust",
    "erase": "erasing",
    "exposed_key_files": "keys",
    "is_bundle": "bundle",
    "is_log": "reader",
    "is_trusted": "trust",
    "keep_checkpoint": "keeping",
    "read_bundle": "bundle_audit",
    "readiness": "examining",
    "rotate": "rotating",
    "trust_in": "trust",
    "trusted_keys": "trust",
    "verify": "verification",
    "write_bundle": "bundling",
}

if not TYPE_CHECKING:
    __getattr__ = on_first_use(globals(), _MODULE_OF)
