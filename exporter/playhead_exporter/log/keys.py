"""Private keys: the one that the user names, and those made for logs on first use."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log.atomic import replacing
from playhead_exporter.log.notes import VerifierKey

KEY_VARIABLE = "PLAYHEAD_SIGNING_KEY"

KeySource = str | os.PathLike[str] | Ed25519PrivateKey | None

_MAX_PEM = 64 << 10
_HOW = "`openssl genpkey -algorithm ed25519` makes one"


def keys_folder() -> Path:
    return platformdirs.user_config_path("playhead", appauthor=False) / "keys"


def explicit_key(source: KeySource = None) -> Ed25519PrivateKey | None:
    """The key in `source`, else in the environment, as a path or as PEM text."""
    if isinstance(source, Ed25519PrivateKey):
        return source
    setting = KEY_VARIABLE if source is None else "signing_key"
    text = os.environ.get(KEY_VARIABLE) if source is None else os.fspath(source)
    if not text:
        return None
    if "-----BEGIN" in text:
        # Settings screens and .env files often turn line breaks into the two characters.
        return _parse(text.replace("\\n", "\n").encode(errors="replace"), setting)
    try:
        return _load(Path(text).expanduser())
    except (OSError, ValueError, RuntimeError) as error:
        # A key that lost its PEM header would pass for a path, and must not be printed.
        shown = "the file" if "MC4CAQAw" in text or "\n" in text else text
        raise PlayheadError(
            f"Cannot read {shown}, which {setting} names: "
            f"{getattr(error, 'strerror', None) or 'it is no path'}. "
            f"Give an Ed25519 private key, as a path or as PEM text; {_HOW}."
        ) from None


def automatic_key(public: VerifierKey) -> Ed25519PrivateKey | None:
    """The private half of `public`, if the config folder has it."""
    with suppress(OSError, PlayheadError):
        private = _load(_path_of(public))
        if VerifierKey.of(private) == public:
            return private
    return None


def automatic_keys() -> list[Ed25519PrivateKey]:
    found = []
    with suppress(OSError):
        for path in sorted(keys_folder().glob("*.pem")):
            with suppress(OSError, PlayheadError):
                found.append(_load(path))
    return found


def make_automatic_key() -> Ed25519PrivateKey:
    private = Ed25519PrivateKey.generate()
    pem = private.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    try:
        keys_folder().mkdir(0o700, parents=True, exist_ok=True)
        with replacing(_path_of(VerifierKey.of(private)), 0o600) as file:
            file.write(pem)
    except (OSError, PlayheadError) as error:
        cause = error.__cause__ or error
        raise PlayheadError(
            f"Cannot keep a signing key in {keys_folder()}: {getattr(cause, 'strerror', cause)}. "
            f"Set XDG_CONFIG_HOME to a writable folder, or {KEY_VARIABLE} to a key; {_HOW}."
        ) from error
    return private


def _path_of(public: VerifierKey) -> Path:
    # Not by the key's name, which comes from the log and could lead anywhere.
    return keys_folder() / f"{public.material.hex()}.pem"


def _load(path: Path) -> Ed25519PrivateKey:
    with path.open("rb") as file:
        return _parse(file.read(_MAX_PEM), str(path))


def _parse(pem: bytes, where: str) -> Ed25519PrivateKey:
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        private = serialization.load_pem_private_key(pem, password=None)
        if isinstance(private, Ed25519PrivateKey):
            return private
    raise PlayheadError(f"{where} is not an unencrypted Ed25519 private key in PEM form; {_HOW}.")
