"""Defines `IS_POSIX`: whether this system has the `fork` and file locks that writing needs."""

import importlib
import os

IS_POSIX = hasattr(os, "fork")
"""False on Windows, which has no POSIX locks. There a log can be read, but not written."""

try:
    importlib.import_module("fcntl")
except ImportError:
    IS_POSIX = False
