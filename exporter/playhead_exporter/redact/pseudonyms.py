"""Pseudonyms: the keyed hashes that replace personal data, and the key that makes them."""

import hmac
import os
import re
from contextlib import suppress
from pathlib import Path

from playhead_exporter.errors import PlayheadError
from playhead_exporter.files import encoding_of, replacing, sync_folder

# Reserved by RFC 2606, so no mail goes there. Validators that refuse `.invalid` accept it.
_DOMAIN = "redacted.example"
# Lower-case letters and hyphens need no escaping anywhere, and look like no number or key.
PSEUDONYM = re.compile(
    r"redacted-(?P<rule>[a-z]{1,20})-(?P<tag>[a-z]{14})(?:(?:@|%40|%2540)redacted\.example)?"
)
_TAG_LENGTH = 14
_SHORTEST_KEY = 16
_LONGEST_KEY = 4096
_HOW = "`openssl rand -hex 32` makes one"


class Pseudonyms:
    """Maps (rule, value) to a pseudonym that is stable, and reveals nothing without the key."""

    def __init__(self, key: bytes) -> None:
        self._key = key

    def __call__(self, rule: str, value: str) -> str:
        message = f"{rule}\0{normalised(rule, value)}".encode("utf-8", "surrogatepass")
        digest = hmac.digest(self._key, message, "sha256")
        tag = "".join(chr(ord("a") + byte % 26) for byte in digest[:_TAG_LENGTH])
        return f"redacted-{rule}-{tag}@{_DOMAIN}" if rule == "email" else f"redacted-{rule}-{tag}"


def normalised(rule: str, value: str) -> str:
    """Return the canonical spelling of `value`, so that all its spellings get one pseudonym."""
    if rule == "phone":
        digits = re.sub(r"\(0\)|\D", "", value).removeprefix("00")
        # North America is the one region whose national form tells the country.
        is_chinese = re.fullmatch(r"1\d\d\D\d{4}\D\d{4}", value)
        return digits.removeprefix("1") if len(digits) == 11 and not is_chinese else digits
    if rule == "ssn":
        return re.sub(r"\D", "", value).zfill(9)
    if rule in ("card", "iban"):
        return "".join(filter(str.isalnum, value)).upper()
    return value.lower() if rule == "email" else value


def pseudonym_key(configured: str | None = None) -> bytes:
    """Return the key in `configured` (a path or text), else the user's own, created if needed."""
    if not configured:
        return _automatic_key()
    path = os.path.expanduser(configured)
    # Base64 has slashes too, so a missing file counts as a path only if it looks like one.
    is_path = configured.startswith(("./", "../", "~/")) or configured.endswith(".key")
    if is_path or os.path.exists(path) or re.fullmatch(r"(/[a-z0-9_.-]+)+/[\w.-]+", configured):
        return _read(Path(path))
    return _checked(os.fsencode(configured), "The pseudonym key")


def _automatic_key() -> bytes:
    # Imported late, so that importing a rule does not import the cryptography package.
    from playhead_exporter.log.keys import key_file, make_keys_folder

    path = key_file("pseudonym.key")
    if os.path.exists(path):
        return _read(path)
    draft = path.with_name(f".playhead-{os.urandom(8).hex()}.key")
    try:
        make_keys_folder()
        with replacing(draft, 0o600) as file:
            file.write(os.urandom(32).hex().encode() + b"\n")
        # Unlike a rename, a link fails if another process came first. Then its key is used.
        with suppress(FileExistsError):
            os.link(draft, path)
        sync_folder(path.parent)
    except (OSError, PlayheadError) as error:
        cause = error.__cause__ or error
        raise PlayheadError(
            f"Cannot keep a pseudonym key in {path.parent}: {getattr(cause, 'strerror', cause)}. "
            f"Set XDG_CONFIG_HOME to a writable folder, or give a key in the settings; {_HOW}."
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()
    return _read(path)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(_LONGEST_KEY)
    except OSError as error:
        raise PlayheadError(
            f"Cannot read the pseudonym key in {path}: {error.strerror}. "
            f"Give a readable file, or the key as text; {_HOW}."
        ) from None
    # A key of random bytes is used as it is. One that is text must not depend on its encoding.
    text = data.decode(encoding_of(data), "replace")
    return _checked(text.encode() if text.isascii() else data, f"The pseudonym key in {path}")


def _checked(key: bytes, what: str) -> bytes:
    key = key.strip()
    if b"PRIVATE KEY-----" in key:
        raise PlayheadError(f"{what} is a signing key. Give it a key of its own; {_HOW}.")
    if len(key) < _SHORTEST_KEY:
        raise PlayheadError(f"{what} is shorter than {_SHORTEST_KEY} characters; {_HOW}.")
    return key
