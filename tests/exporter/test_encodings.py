"""A file that a user gives means the same, however an editor or a shell has saved it."""

from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playhead_exporter.log.keys import explicit_key
from playhead_exporter.redact import pseudonym_key

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]


def saved(text, encoding):
    Path("saved.key").write_text(text, encoding, newline="\r\n")
    return "saved.key"


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_pseudonym_key_is_its_text(encoding):
    assert pseudonym_key(saved("0123456789abcdef0123\n", encoding)) == b"0123456789abcdef0123"


@pytest.mark.parametrize("start", [b"\xff\xfe", b"a\0", b"\xef\xbb\xbf", b"\0\0"])
def test_a_pseudonym_key_of_random_bytes_is_those_bytes(start):
    Path("saved.key").write_bytes(key := start + bytes(range(100, 128)) + b"\x80\x80")
    assert pseudonym_key("saved.key") == key


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_signing_key_is_its_text(encoding):
    private = Ed25519PrivateKey.generate()
    pem = private.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    loaded = explicit_key(saved(pem.decode(), encoding))
    assert loaded.private_bytes_raw() == private.private_bytes_raw()
