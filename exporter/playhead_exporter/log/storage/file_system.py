"""Creates a log's files with private permissions, and checks that a folder can hold them safely."""

import os
import re
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

_NETWORK_TYPES = re.compile(
    r"nfs4?|cifs|smb3|smbfs|afpfs|webdav|davfs|9p|afs|ceph|lustre|gpfs|beegfs|glusterfs|vboxsf"
    r"|fuse\.(sshfs|s3fs|gcsfuse|glusterfs|ceph-fuse|rclone|juicefs|blobfuse2?|mountpoint-s3)"
)
_LINUX_MOUNT = re.compile(r"^\S+ (\S+) (\S+)", re.MULTILINE)
_BSD_MOUNT = re.compile(r"^.+? on (/.*) \((\w+)", re.MULTILINE)


def network_warning(folder: Path) -> str | None:
    """Return a warning if `folder` is on a network file system."""
    above = [(len(top), kind) for top, kind in _mounts() if folder.is_relative_to(top)]
    # Of several mounts at one place, the last counts.
    _, kind = max(reversed(above), key=lambda each: each[0], default=(0, ""))
    if not _NETWORK_TYPES.fullmatch(kind):
        return None
    return (
        f"the log {folder} is on a network file system ({kind}), where locks and syncs may not "
        "hold, and writers on two hosts can destroy it. Put it on a local disk."
    )


def _mounts() -> list[tuple[str, str]]:
    """Return each mount point, with the type of its file system."""
    try:
        if sys.platform == "linux":
            table = os.fsdecode(Path("/proc/self/mounts").read_bytes())
            return [(top.replace(r"\040", " "), kind) for top, kind in _LINUX_MOUNT.findall(table)]
        listed = subprocess.run(["/sbin/mount"], capture_output=True, timeout=2)
        return _BSD_MOUNT.findall(os.fsdecode(listed.stdout))
    except (OSError, subprocess.SubprocessError):
        return []


def create_folder(folder: Path) -> None:
    folder.mkdir(0o700, parents=True, exist_ok=True)


def nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.path.lexists(each))


def can_write_in(folder: Path) -> bool:
    """Whether a folder is writable, or can be made."""
    nearest = nearest_existing(folder)
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK)


def create_file(path: Path) -> int:
    """Open or create a log's file for reading and writing. The caller closes the descriptor.

    A new file has mode 0600. If its folder is shared through the setgid bit, the file also gets the
    folder's read and write permissions for the group.
    """
    with suppress(FileNotFoundError):
        return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    # Some file systems have no modes.
    with suppress(OSError):
        if (folder := path.parent.stat().st_mode) & stat.S_ISGID:
            os.fchmod(descriptor, 0o600 | folder & 0o060)
    return descriptor
