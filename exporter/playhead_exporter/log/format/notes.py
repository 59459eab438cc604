"""Signed notes and checkpoints, as C2SP's `signed-note` and `tlog-checkpoint` define them.

A note is a text followed by its signatures. Malformed or badly signed input raises ValueError.
"""

import base64
import re
from dataclasses import dataclass, field
from hashlib import sha256

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

_ED25519 = b"\x01"
_KEY = re.compile(r"([^\s+]+)\+([0-9a-fA-F]{8})\+(\S+)")
_SIGNATURE = re.compile(r"— ([^\s+]+) (\S+)")
_CHECKPOINT = re.compile(r"([^\n]+)\n(0|[1-9][0-9]{0,17})\n([^\n]+)\n(?:[^\n]+\n)*")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f]")
_MAX_SIGNATURES = 100


@dataclass(frozen=True, slots=True)
class VerifierKey:
    """A named Ed25519 public key. Anyone can choose any name, so equality ignores it."""

    name: str = field(compare=False)
    material: bytes

    @classmethod
    def parse(cls, text: str) -> "VerifierKey":
        match = _KEY.fullmatch(text)
        if not match or not text.isprintable():
            raise ValueError("a verifier key has the form name+id+key")
        typed = _decode(match[3])
        if typed[:1] != _ED25519 or len(typed) != 33:
            raise ValueError("the key is not an Ed25519 public key")
        key = cls(match[1], typed[1:])
        if key.id.hex() != match[2].lower():
            raise ValueError("the key's id does not fit its name and material")
        return key

    @classmethod
    def of(cls, private: Ed25519PrivateKey) -> "VerifierKey":
        """Return the public key of `private`, named by its hash so that all logs name it alike."""
        material = private.public_key().public_bytes_raw()
        return cls(f"playhead-{sha256(material).hexdigest()[:16]}", material)

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.material).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{encode(_ED25519 + self.material)}"


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """The size and Merkle root of a log at one moment. `origin` is the log's unique name."""

    origin: str
    size: int
    root: bytes

    @classmethod
    def parse(cls, text: str) -> "Checkpoint":
        match = _CHECKPOINT.fullmatch(text)
        if not match or len(root := _decode(match[3])) != 32:
            raise ValueError("the text is not a checkpoint")
        return cls(match[1], int(match[2]), root)

    def __str__(self) -> str:
        return f"{self.origin}\n{self.size}\n{encode(self.root)}\n"


def sign_note(text: str, *signers: Ed25519PrivateKey) -> str:
    note = f"{text}\n"
    for private in signers:
        key = VerifierKey.of(private)
        note += f"— {key.name} {encode(key.id + private.sign(text.encode()))}\n"
    return note


def open_note(note: str, key: VerifierKey) -> str:
    """Check that `key` signed a note, and return its text. Other signatures are ignored."""
    text = unverified_text(note)
    lines = note[len(text) + 1 : -1].split("\n")
    if len(lines) > _MAX_SIGNATURES:
        raise ValueError("the note has too many signatures")
    signed = False
    for line in lines:
        match = _SIGNATURE.fullmatch(line)
        if not match:
            raise ValueError("a signature line is malformed")
        signature = _decode(match[2])
        if match[1] == key.name and signature[:4] == key.id:
            public = Ed25519PublicKey.from_public_bytes(key.material)
            try:
                public.verify(signature[4:], text.encode())
            except InvalidSignature:
                raise ValueError(f"the signature by {key.name} is not valid") from None
            signed = True
    if not signed:
        raise ValueError(f"there is no signature by {key.name}")
    return text


def unverified_text(note: str) -> str:
    text, blank_line, signatures = note.rpartition("\n\n")
    if not blank_line or not signatures.endswith("\n") or _CONTROL.search(note):
        raise ValueError("the text is not a signed note")
    return text + "\n"


def encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _decode(text: str) -> bytes:
    data = base64.b64decode(text, validate=True)
    # Spare bits in the last digit would let an edited note pass for the signed one.
    if encode(data) != text:
        raise ValueError("the base64 is not canonical")
    return data
