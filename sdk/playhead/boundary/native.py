"""Imports the POSIX-only modules. `posix` has the functions of `os` without Playhead's hooks.

On Windows nothing is recorded or replayed, but reading a bundle imports modules that use these.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from playhead_exporter.system import IS_POSIX

if TYPE_CHECKING or IS_POSIX:
    import fcntl
    import posix
    import resource
    import termios
else:
    import os as posix

    fcntl = resource = termios = None

__all__ = ["fcntl", "posix", "resource", "termios"]
