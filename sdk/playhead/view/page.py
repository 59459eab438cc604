"""Joins the page's styles, scripts and data into one HTML document that can fetch nothing else."""

import base64
import hashlib
import json
import re
from functools import cache
from importlib.resources import files
from typing import Any

_STYLES = ("theme", "frame", "runs", "timeline", "envelope", "comparison")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+)\.js";\n', re.M)
_EXPORT = re.compile(r"^export ", re.M)
_ICON = (
    "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E"
    "%3Cpath d='M3 1h10v4l-4 4v6H7V9L3 5z' fill='%235b5bd6'/%3E%3C/svg%3E"
)


def document(data: dict[str, Any], *, served: bool) -> bytes:
    """Return the HTML page with `data` embedded. It may make requests only if `served` is true."""
    # Without `<`, no recorded text can end the element that holds it, or open a comment.
    inert = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy(served=served)}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>Playhead</title>
<link rel="icon" href="{_ICON}">
<style>{_style()}</style>
</head>
<body>
<noscript>This page needs JavaScript. Save the file, and open it in a browser.</noscript>
<script type="application/json" id="data">{inert}</script>
<script type="module">{_script()}</script>
</body>
</html>
""".encode()


def policy(*, served: bool) -> str:
    """Return the page's Content-Security-Policy, which allows only its own script and style."""
    rules = [
        "default-src 'none'",
        f"script-src '{_hash(_script())}'",
        f"style-src '{_hash(_style())}'",
        "img-src data:",
        "base-uri 'none'",
        "form-action 'none'",
        "require-trusted-types-for 'script'",
    ]
    return "; ".join([*rules, "connect-src 'self'"] if served else rules)


@cache
def _style() -> str:
    return "\n".join(_read(f"styles/{name}.css") for name in _STYLES)


@cache
def _script() -> str:
    """Join the JavaScript modules in import order. They share a scope, so names must be unique."""
    joined: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in joined:
            text = _read(f"scripts/{name}.js")
            for needed in _IMPORT.findall(text):
                add(needed)
            joined[name] = _EXPORT.sub("", _IMPORT.sub("", text))

    add("main")
    return "\n".join(joined.values())


def _read(path: str) -> str:
    return files("playhead.view").joinpath(path).read_text("utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def opening_route(keys: list[str]) -> str:
    """Return the route that the page opens at: the run list, one run, or the diff of two runs."""
    return "/".join([("runs", "run", "diff")[len(keys)], *keys])
