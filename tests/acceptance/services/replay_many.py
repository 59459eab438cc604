"""Replays each line's bundles once, with the forking pool of `playhead gate`. Prints the results.

The gate itself would replay each four times, and does not say whether a replay is proven.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import playhead
from playhead.process.pool import ReplayJob, ReplayPool, usable_cores
from playhead.replayer.options import Options


def replay(pool, file):
    done = pool.submit(ReplayJob(playhead.load(file), Options())).result()
    reasons = done.problem, done.divergence, *done.report.doubts, done.ending.output
    return None if done.report.proven else "\n".join(map(str, filter(None, reasons))) or "Failed."


with ReplayPool(usable_cores(), timeout=300) as pool, ThreadPoolExecutor(usable_cores()) as threads:
    for line in sys.stdin:
        results = threads.map(replay, repeat(pool), json.loads(line))
        print(json.dumps(list(results)), flush=True)
