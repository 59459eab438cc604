"""The signed, append-only log of spans, and bundles (runs exported with their proofs).

The entry points are `writer.Writer` to append, `Log` to read, and `verify`, `write_bundle`,
`read_bundle`, `erase` and `rotate`. Read `types` and `format/` first, then `storage/`, `writer`,
`reader` and `verification/`. `docs/reference/format.md` specifies the formats.
"""

from typing import TYPE_CHECKING

from playhead_exporter.lazy import lazy_getattr
from playhead_exporter.log.types import ErasedRunError as ErasedRunError
from playhead_exporter.log.types import Gap as Gap
from playhead_exporter.log.types import LogBusyError as LogBusyError
from playhead_exporter.log.types import RunSummary as RunSummary
from playhead_exporter.log.types import SignedRun as SignedRun
from playhead_exporter.log.types import TamperedError as TamperedError
from playhead_exporter.log.types import VerifyReport as VerifyReport
from playhead_exporter.log.types import VerifyStep as VerifyStep

if TYPE_CHECKING:
    from playhead_exporter.log.bundles.layout import count_main_runs as count_main_runs
    from playhead_exporter.log.bundles.layout import is_bundle as is_bundle
    from playhead_exporter.log.bundles.writer import write_bundle as write_bundle
    from playhead_exporter.log.bundles.writer import write_part as write_part
    from playhead_exporter.log.checkpoints import save_checkpoint as save_checkpoint
    from playhead_exporter.log.erasure import erase as erase
    from playhead_exporter.log.folder import Readiness as Readiness
    from playhead_exporter.log.folder import readiness as readiness
    from playhead_exporter.log.keys import exposed_key_files as exposed_key_files
    from playhead_exporter.log.reader import Log as Log
    from playhead_exporter.log.reader import is_log as is_log
    from playhead_exporter.log.rotation import Rotation as Rotation
    from playhead_exporter.log.rotation import rotate as rotate
    from playhead_exporter.log.trust import Trust as Trust
    from playhead_exporter.log.trust import is_trusted as is_trusted
    from playhead_exporter.log.trust import trust_for as trust_for
    from playhead_exporter.log.verification.bundle import read_bundle as read_bundle
    from playhead_exporter.log.verification.bundle import read_bundle_runs as read_bundle_runs
    from playhead_exporter.log.verification.verifier import verify as verify
else:
    # These are imported on first use, because they need SQLite, cryptography, protobuf or zstd.
    _MODULE_OF = {
        "Log": "reader",
        "Readiness": "folder",
        "Rotation": "rotation",
        "Trust": "trust",
        "count_main_runs": "bundles.layout",
        "erase": "erasure",
        "exposed_key_files": "keys",
        "is_bundle": "bundles.layout",
        "is_log": "reader",
        "is_trusted": "trust",
        "save_checkpoint": "checkpoints",
        "read_bundle": "verification.bundle",
        "read_bundle_runs": "verification.bundle",
        "readiness": "folder",
        "rotate": "rotation",
        "trust_for": "trust",
        "verify": "verification.verifier",
        "write_bundle": "bundles.writer",
        "write_part": "bundles.writer",
    }
    __getattr__ = lazy_getattr(globals(), _MODULE_OF)
