"""The signed, append-only log of spans, and bundles (single runs exported with their proofs).

The entry points are `writer.Writer` to append, `Log` to read, and `verify`, `write_bundle`,
`read_bundle`, `erase` and `rotate`. Read `types` and `format/` first, then `storage/`, `writer`,
`reader` and `verification/`. `docs/reference/format.md` specifies the formats.
"""

from typing import TYPE_CHECKING

from playhead_exporter.lazy import lazy_getattr
from playhead_exporter.log.types import (
    ErasedRunError,
    Gap,
    LogBusyError,
    RunSummary,
    SignedRun,
    TamperedError,
    VerifyReport,
    VerifyStep,
)

if TYPE_CHECKING:
    from playhead_exporter.log.bundles.layout import is_bundle
    from playhead_exporter.log.bundles.writer import write_bundle
    from playhead_exporter.log.checkpoints import save_checkpoint
    from playhead_exporter.log.erasure import erase
    from playhead_exporter.log.folder import Readiness, readiness
    from playhead_exporter.log.keys import exposed_key_files
    from playhead_exporter.log.reader import Log, is_log
    from playhead_exporter.log.rotation import Rotation, rotate
    from playhead_exporter.log.trust import Trust, is_trusted, trust_for, trusted_keys
    from playhead_exporter.log.verification.bundle import read_bundle
    from playhead_exporter.log.verification.verifier import verify

__all__ = [
    "ErasedRunError",
    "Gap",
    "Log",
    "LogBusyError",
    "Readiness",
    "Rotation",
    "RunSummary",
    "SignedRun",
    "TamperedError",
    "Trust",
    "VerifyReport",
    "VerifyStep",
    "erase",
    "exposed_key_files",
    "is_bundle",
    "is_log",
    "is_trusted",
    "read_bundle",
    "readiness",
    "rotate",
    "save_checkpoint",
    "trust_for",
    "trusted_keys",
    "verify",
    "write_bundle",
]

# These are imported on first use, because they need SQLite, cryptography, protobuf or zstd.
_MODULE_OF = {
    "Log": "reader",
    "Readiness": "folder",
    "Rotation": "rotation",
    "Trust": "trust",
    "erase": "erasure",
    "exposed_key_files": "keys",
    "is_bundle": "bundles.layout",
    "is_log": "reader",
    "is_trusted": "trust",
    "save_checkpoint": "checkpoints",
    "read_bundle": "verification.bundle",
    "readiness": "folder",
    "rotate": "rotation",
    "trust_for": "trust",
    "trusted_keys": "trust",
    "verify": "verification.verifier",
    "write_bundle": "bundles.writer",
}

if not TYPE_CHECKING:
    __getattr__ = lazy_getattr(globals(), _MODULE_OF)
