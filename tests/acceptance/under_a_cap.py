"""Reads bundles in every way, with a cap on memory and on processor time.

    python -m tests.acceptance.under_a_cap MIB BUNDLE...

For each bundle it prints a line of JSON: how each way of reading ended. Anything but a result or a
`PlayheadError` ends the process.
"""

import importlib
import json
import resource
import signal
import sys

import playhead
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import verify
from tests.support.commands import command

SECONDS = 20


def decode(path):
    for node in playhead.load(path).nodes:
        node.input, node.output, node.error  # noqa: B018


WAYS = {
    "verify": verify,
    "load": playhead.load,
    "decode": decode,
    "show": lambda path: command("show", path),
    "show --json": lambda path: command("show", path, "--json"),
    "export": lambda path: command("export", path, "--format", "otlp-json", "-o", "spans.json"),
}


def attempt(way, path):
    signal.setitimer(signal.ITIMER_PROF, SECONDS)  # It ends the process even inside C code.
    try:
        result = way(path)
    except PlayheadError as error:
        return str(error)
    return "not intact" if way is verify and not result.intact else None


def main(mebibytes, *paths):
    # An untrusted value gets only the types that are loaded.
    for module in "httpx", "numpy", "pydantic_core":
        importlib.import_module(module)
    with open("/proc/self/statm") as sizes:
        cap = int(sizes.read().split()[0]) * resource.getpagesize() + (int(mebibytes) << 20)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for path in paths:
        print(json.dumps({name: attempt(way, path) for name, way in WAYS.items()}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
