"""Decides which files a recording ignores, and which it notes without storing their content."""

from __future__ import annotations

import os
import re
import sys
import sysconfig
from functools import lru_cache

from playhead.envelope.files import Withheld
from playhead_exporter.redact.secrets.names import secrecy_of

_SYSTEM = tuple(
    f"/{name}/"
    for name in (
        *("bin", "boot", "dev", "etc", "lib", "lib64", "nix", "proc", "run", "sbin", "snap", "sys"),
        *("usr", "var/lib", "var/run", "Library", "System", "private/etc", "opt/homebrew"),
    )
)
_PYTHON = tuple(
    os.path.join(folder, "")
    for folder in (
        sysconfig.get_paths()["stdlib"],
        sysconfig.get_paths()["scripts"],
        os.path.join(sys.prefix, "lib"),
        os.path.dirname(os.path.dirname(os.path.dirname(__file__))),
    )
)
_LEFT_OUT = re.compile(
    r"/(site-packages|dist-packages|__pycache__|\.playhead|\.config/playhead)/"
    r"|/(playhead\.keys|pyvenv\.cfg)/$|\.playhead/$"
)
_CREDENTIALS = re.compile(
    r"/\.(ssh|aws|azure|gnupg|kube|docker|config/(gcloud|gh|rclone))/|/\.?secrets?/"
    r"|/(\.env(\.[^/]*)?|\.envrc|[^/]*\.env|[._]netrc|\.pgpass|\.my\.cnf|\.npmrc|\.pypirc"
    r"|\.htpasswd|\.s3cfg|\.boto|kubeconfig|id_(rsa|dsa|ecdsa|ed25519)[^/]*)$"
    r"|\.(pem|key|p8|p12|pfx|jks|keystore|kdbx|ppk|tfvars|tfstate)$"
    r"|/[^/]*(credential|service[-_]?account|client[-_]secret|oauth|cookies)[^/]*$(?<!\.py)(?<!\.md)",
    re.I,
)
_CREDENTIAL_STEMS = frozenset({"token", "tokens", "key", "auth"})
_PROSE_AND_CODE = re.compile(r"\.(md|rst|html|pyi?|[jt]sx?|go|rs|java|rb|[ch](pp)?)$")
_DATABASE = re.compile(r"\.(db3?|sqlite3?|duckdb|mdb|rdb)([-.](wal|shm|journal))?$", re.I)
SQLITE_HEADER = b"SQLite format 3\0"

_own: tuple[str, ...] = ()


def ignore_own_files(*paths: str | os.PathLike[str] | None) -> None:
    """Register Playhead's own files and folders, such as the log and keys, to be ignored."""
    global _own
    named = (os.path.join(os.path.abspath(each), "") for each in paths if each)
    _own = tuple(dict.fromkeys((*_own[-60:], *named)))


def is_installed(path: str) -> bool:
    return path.startswith(_PYTHON) or "-packages/" in path


def is_own_file(path: str) -> bool:
    return f"{path}/".startswith(_own) or "/.playhead/" in path


def is_ignored(path: str, project: str) -> bool:
    """Whether a path is Python's, Playhead's, or in a system folder but outside `project`."""
    path += "/"
    if path.startswith(_PYTHON) or path.startswith(_own) or _LEFT_OUT.search(path):
        return True
    # A container's project is often in /usr/src/app.
    return path.startswith(_SYSTEM) and not (project != "/" and path.startswith(f"{project}/"))


@lru_cache(maxsize=1024)
def withheld(path: str) -> Withheld:
    """Return why a file's name rules out storing its content, or an empty string."""
    name = os.path.basename(path)
    stem = name.lstrip(".").partition(".")[0]
    is_named_as_a_secret = stem.lower() in _CREDENTIAL_STEMS or secrecy_of(stem) is not None
    if _CREDENTIALS.search(path) or (is_named_as_a_secret and not _PROSE_AND_CODE.search(name)):
        return "credentials"
    return "database" if _DATABASE.search(name) else ""
