"""Who may send spans: the bearer token and TLS."""

import hashlib
import hmac
import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from playhead_exporter.errors import PlayheadError
from playhead_exporter.files import encoding_of
from playhead_exporter.http_server import Address, RequestRefusedError

TOKEN_VARIABLE = "PLAYHEAD_COLLECT_TOKEN"

_MAX_TOKEN_LENGTH = 4096
_ADVICE = "`openssl rand -hex 32` makes one"


@dataclass(frozen=True)
class Tls:
    """The server's PEM files. With `client_ca`, senders need a certificate from that authority."""

    certificate: Path
    key: Path
    client_ca: Path | None = None

    def context(self) -> ssl.SSLContext:
        """Load the files, or raise a PlayheadError that names the one that is wrong."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        for path in filter(None, (self.certificate, self.key, self.client_ca)):
            _read(path, "TLS file")
        try:
            # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(self.certificate, self.key, password="")
        except ssl.SSLError as error:
            raise PlayheadError(
                f"{self.certificate} and {self.key} are not a certificate and its key. "
                "Give both as PEM, and the key without a password."
            ) from error
        if self.client_ca:
            context.verify_mode = ssl.CERT_REQUIRED
            try:
                context.load_verify_locations(self.client_ca)
            except ssl.SSLError as error:
                raise PlayheadError(
                    f"{self.client_ca} holds no certificate. Give the authority's, as PEM."
                ) from error
        return context


@dataclass(frozen=True)
class Access:
    """What the server requires of senders. Without a token, it listens only on loopback."""

    token: str | None = field(default=None, repr=False)
    tls: Tls | None = None
    hosts: tuple[str, ...] = ()
    """Extra host names to accept in the `Host` header, such as that of a reverse proxy."""

    def check_address(self, address: Address) -> None:
        if self.token is None and not address.is_loopback:
            raise PlayheadError(
                f"{address} is not loopback, so anyone who reaches it could have spans signed. "
                f"Give a bearer token in {TOKEN_VARIABLE} or with --token-file; {_ADVICE}."
            )

    def check_sender(self, authorization: str) -> None:
        """Raise a 401 unless this `Authorization` header has the token."""
        if self.token is None:
            return
        scheme, _, given = authorization.strip().partition(" ")
        # Hashes are compared, so that timing does not reveal the token's length either.
        matches = hmac.compare_digest(_hashed(given.strip()), _hashed(self.token))
        if not matches or scheme.lower() != "bearer":
            raise RequestRefusedError(
                401,
                "The bearer token is missing or wrong. Send `Authorization: Bearer TOKEN`.",
                {"WWW-Authenticate": "Bearer"},
            )


def read_token(file: Path | None) -> str | None:
    """Return the bearer token in `file`, or without a file the one in the environment, if any."""
    if file is not None:
        data, origin = _read(file, "token file"), str(file)
        token = data.decode(encoding_of(data), "replace").strip().lstrip("\ufeff")
    elif token := os.environ.get(TOKEN_VARIABLE, ""):
        token, origin = token.strip(), TOKEN_VARIABLE
    else:
        return None
    if not re.fullmatch("[!-~]+", token) or len(token) > _MAX_TOKEN_LENGTH:
        raise PlayheadError(
            f"{origin} holds no token. A token is one word of ASCII, without `Bearer`; {_ADVICE}."
        )
    return token


def _read(path: Path, what: str) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(1 << 20)
    except OSError as error:
        raise PlayheadError(
            f"Cannot read the {what} {path}: {error.strerror}. Check its path and permissions."
        ) from error


def _hashed(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="backslashreplace")).digest()
