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
        return _parse_text(text, setting)
    try:
        return _load(Path(text).expanduser())
    except (OSError, ValueError, RuntimeError) as error:
        shown = "the file" if _is_key_text(text) else text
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


def private_half(
    public: VerifierKey, explicit: Ed25519PrivateKey | None
) -> Ed25519PrivateKey | None:
    fits = explicit is not None and VerifierKey.of(explicit) == public
    return explicit if fits else automatic_key(public)


def not_at_hand(why_needed: str, public: VerifierKey, other_way: str = "") -> PlayheadError:
    return PlayheadError(
        f"{why_needed}, and the private key of {public} is neither in {keys_folder()} nor in "
        f"{KEY_VARIABLE}. Set that variable, or do this where the log is written."
        + (other_way and f" {other_way}")
    )


def remember(public: VerifierKey) -> None:
    """Keep a retired key among the user's own, so that its private half can be destroyed."""
    with suppress(OSError, PlayheadError):
        keys_folder().mkdir(0o700, parents=True, exist_ok=True)
        with replacing(_path_of(public).with_suffix(".pub"), 0o600) as file:
            file.write(f"{public}\n".encode())


def remembered_keys() -> list[VerifierKey]:
    found = []
    with suppress(OSError):
        for path in keys_folder().glob("*.pub"):
            with suppress(OSError, ValueError):
                found.append(VerifierKey.parse(path.read_text().strip()))
    return found


def exposed_key_files(signing_key: str | None) -> list[str]:
    """The private keys that someone other than their owner may read."""
    named = os.path.expanduser(signing_key or os.environ.get(KEY_VARIABLE, ""))
    files = filter(os.path.isfile, [named, *map(str, sorted(keys_folder().glob("*.pem")))])
    return [file for file in files if os.stat(file).st_mode & 0o077]


def new_key(source: str | os.PathLike[str] | None) -> tuple[Ed25519PrivateKey, str | None]:
    """The key in `source`, which is made if need be, and its file. By default it is automatic."""
    if source is None:
        private = make_automatic_key()
        return private, str(_path_of(VerifierKey.of(private)))
    if _is_key_text(text := os.fspath(source)):
        return _parse_text(text, "The new key"), None
    if not (path := Path(text).expanduser()).exists():
        _save(Ed25519PrivateKey.generate(), path)
    try:
        return _load(path), str(path)
    except OSError as error:
        raise PlayheadError(
            f"Cannot read the new key {path}: {error.strerror}. Name a key's file, or one to make."
        ) from error


def make_automatic_key() -> Ed25519PrivateKey:
    private = Ed25519PrivateKey.generate()
    try:
        keys_folder().mkdir(0o700, parents=True, exist_ok=True)
        _save(private, _path_of(VerifierKey.of(private)))
    except (OSError, PlayheadError) as error:
        cause = error.__cause__ or error
        raise PlayheadError(
            f"Cannot keep a signing key in {keys_folder()}: {getattr(cause, 'strerror', cause)}. "
            f"Set XDG_CONFIG_HOME to a writable folder, or {KEY_VARIABLE} to a key; {_HOW}."
        ) from error
    return private


def _is_key_text(text: str) -> bool:
    # A key that lost its PEM header would pass for a path, and must not be printed.
    return "-----BEGIN" in text or "MC4CAQAw" in text or "\n" in text


def _save(private: Ed25519PrivateKey, path: Path) -> None:
    pem = private.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    with replacing(path, 0o600) as file:
        file.write(pem)


def _path_of(public: VerifierKey) -> Path:
    # Not by the key's name, which comes from the log and could lead anywhere.
    return keys_folder() / f"{public.material.hex()}.pem"


def _load(path: Path) -> Ed25519PrivateKey:
    with path.open("rb") as file:
        return _parse(file.read(_MAX_PEM), str(path))


def _parse_text(text: str, where: str) -> Ed25519PrivateKey:
    # Settings screens and .env files often turn line breaks into the two characters.
    return _parse(text.replace("\\n", "\n").encode(errors="replace"), where)


def _parse(pem: bytes, where: str) -> Ed25519PrivateKey:
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        private = serialization.load_pem_private_key(pem, password=None)
        if isinstance(private, Ed25519PrivateKey):
            return private
    raise PlayheadError(f"{where} is not an unencrypted Ed25519 private key in PEM form; {_HOW}.")
