"""Loads and stores private signing keys.

An *explicit* key is one that the user configures. An *automatic* key is generated for a new log and
saved in the user's config folder.
"""

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path

import platformdirs
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playhead_exporter.errors import PlayheadError
from playhead_exporter.files import encoding_of, replacing
from playhead_exporter.log.format.notes import VerifierKey
from playhead_exporter.log.storage.file_system import can_write_in

KEY_VARIABLE = "PLAYHEAD_SIGNING_KEY"

KeySource = str | os.PathLike[str] | Ed25519PrivateKey | None

_MAX_PEM = 64 << 10
_HOW = "`openssl genpkey -algorithm ed25519` makes one"


def keys_folder() -> Path:
    """Return the folder for new keys: in the config folder, or if that is read-only, in TMPDIR."""
    own = config_keys_folder()
    if own.is_absolute() and can_write_in(own):
        return own
    user = os.getuid() if hasattr(os, "getuid") else "own"
    return Path(os.environ.get("TMPDIR") or "/tmp", f"playhead-keys-{user}").absolute()


def config_keys_folder() -> Path:
    try:
        return platformdirs.user_config_path("playhead", appauthor=False) / "keys"
    except RuntimeError:  # The user has no home.
        return Path("~/.config/playhead/keys")


def make_keys_folder() -> Path:
    (folder := keys_folder()).mkdir(0o700, parents=True, exist_ok=True)
    if folder not in _keys_folders():
        raise PermissionError(errno.EACCES, "others could change that folder")
    return folder


def key_file(name: str) -> Path:
    """Return the path of the key file called `name`, whether it exists or is to be created."""
    own, folder = config_keys_folder() / name, keys_folder()
    is_unsafe = os.path.lexists(folder) and folder not in _keys_folders()
    return own if os.path.exists(own) or is_unsafe else folder / name


def temporary_key_warning(public: VerifierKey | None) -> str | None:
    """Return a warning if the key `public` (None: the next new key) is in a temporary folder."""
    own = config_keys_folder()
    if keys_folder() == own or (public is not None and os.path.exists(own / _file_name(public))):
        return None
    return (
        f"{own} cannot be written, so the signing key is kept in {keys_folder()}, where it may be "
        f"lost. Set XDG_CONFIG_HOME to a writable folder, or {KEY_VARIABLE} to a key; {_HOW}."
    )


def _keys_folders() -> list[Path]:
    """Return the folders to search for keys. That in TMPDIR counts only if private to the user."""
    folders = [config_keys_folder()]
    with suppress(OSError, AttributeError):
        found = (present := keys_folder()).lstat()
        is_private = found.st_uid == os.getuid() and found.st_mode & ~0o2700 == stat.S_IFDIR
        if present not in folders and is_private:
            folders.append(present)
    return folders


def _key_files(pattern: str) -> list[Path]:
    found = []
    for folder in _keys_folders():
        with suppress(OSError):
            found += sorted(folder.glob(pattern))
    return found


def explicit_key(source: KeySource = None) -> Ed25519PrivateKey | None:
    """Load the key in `source` (a path or PEM text), else in `PLAYHEAD_SIGNING_KEY`, else None."""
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


def readable_key(source: KeySource) -> Ed25519PrivateKey | None:
    """Like `explicit_key`, but return None for a key that cannot be read."""
    with suppress(PlayheadError):
        return explicit_key(source)
    return None


def automatic_key(public: VerifierKey) -> Ed25519PrivateKey | None:
    """Return the private key of `public` from those that Playhead generated and saved, or None."""
    for folder in _keys_folders():
        with suppress(OSError, PlayheadError):
            private = _load(folder / _file_name(public))
            if VerifierKey.of(private) == public:
                return private
    return None


def automatic_keys() -> list[Ed25519PrivateKey]:
    found = []
    for path in _key_files("*.pem"):
        with suppress(OSError, PlayheadError):
            found.append(_load(path))
    return found


def find_private_key(
    public: VerifierKey, explicit: Ed25519PrivateKey | None
) -> Ed25519PrivateKey | None:
    """Return the private key of `public`: `explicit` if it matches, else a saved one, else None."""
    fits = explicit is not None and VerifierKey.of(explicit) == public
    return explicit if fits else automatic_key(public)


def missing_key_error(why_needed: str, public: VerifierKey, other_way: str = "") -> PlayheadError:
    """Return the error for a missing private key. `other_way` is an additional remedy."""
    return PlayheadError(
        f"{why_needed}, and the private key of {public} is neither in {keys_folder()} nor in "
        f"{KEY_VARIABLE}. Set that variable, or do this where the log is written."
        + (other_way and f" {other_way}")
    )


def save_retired_key(public: VerifierKey) -> None:
    """Save the public half of a key that rotation replaces, so that the user still trusts it."""
    with suppress(OSError, PlayheadError):
        path = make_keys_folder() / _file_name(public)
        with replacing(path.with_suffix(".pub"), 0o600) as file:
            file.write(f"{public}\n".encode())


def own_retired_keys() -> list[VerifierKey]:
    """Return the public keys that the user has replaced by rotation."""
    found = []
    for path in _key_files("*.pub"):
        with suppress(OSError, ValueError):
            found.append(VerifierKey.parse(path.read_text().strip()))
    return found


def exposed_key_files(signing_key: str | None) -> list[str]:
    """Return the private key files that someone other than their owner can access."""
    named = os.path.expanduser(signing_key or os.environ.get(KEY_VARIABLE, ""))
    files = filter(os.path.isfile, [named, *map(str, _key_files("*.pem"))])
    return [file for file in files if os.stat(file).st_mode & 0o077]


def rotation_key(source: str | os.PathLike[str] | None) -> tuple[Ed25519PrivateKey, str | None]:
    """Return the key to rotate to, and its file if it has one.

    `source` is PEM text, or a file that is created if missing. None makes one in the config folder.
    """
    if source is None:
        private = make_automatic_key()
        return private, str(keys_folder() / _file_name(VerifierKey.of(private)))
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
        _save(private, make_keys_folder() / _file_name(VerifierKey.of(private)))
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


def _file_name(public: VerifierKey) -> str:
    # The key's name is not used: it comes from the log, and could be any path.
    return f"{public.material.hex()}.pem"


def _load(path: Path) -> Ed25519PrivateKey:
    with path.open("rb") as file:
        data = file.read(_MAX_PEM)
    return _parse(data.decode(encoding_of(data), "replace").encode(), str(path))


def _parse_text(text: str, where: str) -> Ed25519PrivateKey:
    # Settings screens and .env files often turn line breaks into a backslash and an `n`.
    return _parse(text.replace("\\n", "\n").encode(errors="replace"), where)


def _parse(pem: bytes, where: str) -> Ed25519PrivateKey:
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        private = serialization.load_pem_private_key(pem, password=None)
        if isinstance(private, Ed25519PrivateKey):
            return private
    raise PlayheadError(f"{where} is not an unencrypted Ed25519 private key in PEM form; {_HOW}.")
