"""Detects network file systems, on which a log is not safe."""

import os
import re
import subprocess
import sys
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
