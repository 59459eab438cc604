"""Run the benchmarks, one after another. The status is 0 only if all ran and kept their bounds."""

import argparse
import importlib
import os
import platform
import sys
import time

from benchmarks.rows import Unavailable

DEFAULT = (
    "peers",
    "slow_model",
    "hooks",
    "importing",
    "large_log",
    "long_run",
    "many_runs",
    "collect",
    "service",
)
ON_REQUEST = ("parts", "behaviour", "gate", "redaction", "entropy")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"default: {' '.join(DEFAULT)}; on request: {' '.join(ON_REQUEST)}",
    )
    names = parser.parse_args().names or DEFAULT
    for name in set(names) - {*DEFAULT, *ON_REQUEST}:
        parser.error(f"there is no benchmark called {name}")

    print(
        f"{platform.python_implementation()} {platform.python_version()} on {platform.system()}, "
        f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    )
    status = 0
    for name in names:
        began = time.monotonic()
        print(f"\n{name}", flush=True)
        try:
            for row in importlib.import_module(f"benchmarks.{name}").measure():
                print(row, flush=True)
                status = status if row.holds else 1
        except Unavailable as reason:
            print(f"      Not measured. {reason}")
            status = status or 2
        print(f"      ({time.monotonic() - began:.0f} s)")
    return status


if __name__ == "__main__":
    sys.exit(main())
