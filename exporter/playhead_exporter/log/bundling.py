"""Making a bundle from a log."""

import os
from hashlib import sha256
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import bundle, keys, merkle
from playhead_exporter.log.atomic import replacing
from playhead_exporter.log.notes import sign_note
from playhead_exporter.log.reader import Log


def write_bundle(
    log: Log | str | os.PathLike[str],
    run_id: str,
    path: str | os.PathLike[str],
    *,
    signing_key: keys.KeySource = None,
) -> None:
    """Write one run of a log to `path`. On failure, an earlier file stays as it was."""
    log = log if isinstance(log, Log) else Log.open(log)
    _write(log, run_id, Path(path), keys.explicit_key(signing_key))


def _write(log: Log, run_id: str, path: Path, explicit: Ed25519PrivateKey | None) -> None:
    if Path(os.path.realpath(path)) in log.files():
        raise PlayheadError(f"{path} is the log itself. Choose another file for the bundle.")
    with log.checked(run_id) as run:
        if (private := keys.private_half(run.key, explicit)) is None:
            other_way = "Or export unsigned spans, with --format otlp-json."
            raise keys.not_at_hand("A bundle is signed by its log's key", run.key, other_way)
        entries = [*run.rotations, *run.entries]
        if len(entries) > bundle.MAX_ENTRIES:
            raise PlayheadError(
                f"Run {run_id} has over {bundle.MAX_ENTRIES} entries, too many for a bundle. "
                "Export it with --format otlp-proto."
            )
        leaves = sha256(b"".join(bytes(entry.leaf) for entry in entries)).digest()
        listed = bundle.list_text(run.checkpoint, bytes.fromhex(run_id), len(entries), leaves)
        proofs = (
            merkle.prove_inclusion(entry.number, run.checkpoint.size, run.subtrees)
            for entry in entries
        )
        with replacing(path) as file:
            texts = str(run.key), run.note, sign_note(listed, private)
            bundle.dump(file, texts, entries, proofs)
