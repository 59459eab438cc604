"""Shaped markers, and the placeholders that a replay makes of them.

A secret that a program must be given again, such as a variable or a request's token, is stored as
`[REDACTED:secret-TAG-SHAPE]`. Within one process, equal secrets get equal tags. The key that makes
them is random and never stored, so no guess can be tested against a tag. The shape lists the length
of each part of the secret, and what separates the parts: `43e` is 43 characters and a `=`.
"""

import hashlib
import os
import re
from base64 import b64decode
from functools import lru_cache

from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.secrets.values import is_opaque

DIGESTS = ("md5", "sha1", "sha256", "sha512")

# Made on import, so that forked workers agree with the start-up of their parent.
_KEY = os.urandom(32)

# Hexadecimal digits are also valid in base64, a URL, a cookie and a UUID.
_OPENING = "defaced0"
_SHORTEST, _LONGEST = 16, 9984
_LONGEST_NAME = 40
_CODES = {"$": "d", ":": "c", ".": "p", "-": "h", "=": "e"}
_SEPARATORS = {code: separator for separator, code in _CODES.items()}
_UUID = Pattern(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_VENDOR = Pattern(r"(?:sk|pk|rk|whsec|xox[a-z]|gh[a-z]|hf)[_-](?:(?:live|test|proj|ant)[_-])?")
_PART = Pattern(r"[$:.]|=(?==?\Z)|[^$:.]+?(?=[$:.]|={0,2}\Z)")
_SHAPE_PART = Pattern(r"([1-9]\d{0,3})(n?)|([dcphe])")
# The object identifiers that tell a private key's algorithm.
_KEY_TYPES = {
    "p256": bytes.fromhex("06082a8648ce3d030107"),
    "p384": bytes.fromhex("06052b81040022"),
    "p521": bytes.fromhex("06052b81040023"),
    "ed25519": bytes.fromhex("06032b6570"),
}
_PEM, _ESCAPED_PEM = "pem", "line"


def shaped_marker(secret: str, kind: str = "secret") -> str:
    """Return the marker for a secret or, if `kind` is one of `DIGESTS`, for that hash of it."""
    tag = hashlib.blake2s(secret.encode("utf-8", "surrogatepass"), key=_KEY, digest_size=4)
    name = f"{kind}-{tag.hexdigest()}"
    shapes = filter(None, (_exact_shape(secret), _rough_shape(secret)))
    shape = next(each for each in shapes if len(f"{name}-{each}") <= _LONGEST_NAME)
    return f"[REDACTED:{name}-{shape}]"


def _rough_shape(secret: str) -> str:
    """Return the length, rounded up: the exact shape would help to guess a chosen password."""
    return str(min(-(-len(secret) // _SHORTEST) * _SHORTEST, _LONGEST) or _SHORTEST)


def _exact_shape(secret: str) -> str | None:
    """Return the shape of a secret that has a long random part, and so cannot be guessed."""
    if secret.startswith("-----BEGIN "):
        return (_ESCAPED_PEM if "\\n" in secret else _PEM) + _key_type(secret)
    if _UUID.re.fullmatch(secret):
        return "8h4h4h4h12"
    if len(secret) > _LONGEST:
        return None
    vendor = found[0] if (found := _VENDOR.re.match(secret)) else ""
    parts = _PART.re.findall(secret, len(vendor))
    if not any(map(is_opaque, parts)):
        return None
    shape = "".join(
        _CODES.get(part) or f"{len(part)}{'n' if part.isdigit() and len(part) < 8 else ''}"
        for part in parts
    )
    return f"{shape}-{vendor}" if vendor else shape


def _key_type(pem: str) -> str:
    body = re.sub(r"-----[^-]*-----|\\n|[^A-Za-z0-9+/]", "", pem)
    content = b64decode(body[: len(body) // 4 * 4])
    return next((name for name, marks in _KEY_TYPES.items() if marks in content), "rsa")


def placeholder(marker: re.Match[str], secret: str | None = None) -> str:
    """Return what to serve for a match of `SHAPED_MARKER`: `secret`, or else a fake one."""
    tag, shape = marker["tag"], marker["shape"]
    if secret is not None:
        text = secret
    elif shape.startswith(_PEM):
        text = _throwaway_key(tag, shape.removeprefix(_PEM))
    elif shape.startswith(_ESCAPED_PEM):
        text = _throwaway_key(tag, shape.removeprefix(_ESCAPED_PEM)).replace("\n", "\\n")
    else:
        text = (marker["prefix"] or "") + _in_shape(_OPENING + tag, shape)
    return digest_of(text, marker["kind"]) if marker["kind"] in DIGESTS else text


def digest_of(secret: str, algorithm: str) -> str:
    data = secret.encode("utf-8", "surrogatepass")
    return hashlib.new(algorithm, data, usedforsecurity=False).hexdigest()


def _in_shape(label: str, shape: str) -> str:
    """Return text of this shape that holds `label`, in one piece if a part is long enough."""
    parts = _SHAPE_PART.re.findall(shape)
    fits_whole = any(int(length or 0) >= len(label) for length, _, _ in parts)
    text = ""
    for length, is_number, code in parts:
        if code:
            text += _SEPARATORS[code]
        elif is_number:
            text += "1".ljust(int(length), "0")
        else:
            part = label[: int(length)].ljust(int(length), "0")
            # Strict base64 has no bits left over in its last character.
            text += f"{part[:-1]}A" if len(part) % 4 else part
            label = label if fits_whole else label[len(part) :]
    return text or label


@lru_cache(maxsize=32)
def _throwaway_key(tag: str, algorithm: str) -> str:
    """Return a new private key in PEM, the same one each time for a tag."""
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

    curves = {"p256": ec.SECP256R1(), "p384": ec.SECP384R1(), "p521": ec.SECP521R1()}
    key: ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey | rsa.RSAPrivateKey
    if algorithm in curves:
        key = ec.generate_private_key(curves[algorithm])
    elif algorithm == "ed25519":
        key = ed25519.Ed25519PrivateKey.generate()
    else:
        key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())
    return pem.decode().strip()
