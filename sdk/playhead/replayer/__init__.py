"""Replays a recording: answers the program's calls from it, and stops at the first divergence.

The entry point is `replayer.Replayer`, which `runtime/replay_session.py` builds and closes.
`reader.read_run` makes a recording from spans. Read the files in this order:

1. `replayer`: the front, with the steps of one replayed call. `options` are its arguments.
2. `state`: what the parts share, and how a replay fails closed.
3. `matching/`: which recorded node answers a call. To change how calls are matched, start at
   `matching/tree_matcher.py`. `plan` says which nodes the options select.
4. `node`, then `stubs/`: a call in progress, and how its recorded answer is served.
5. `scheduler/`: keeps concurrent events in their recorded order.
6. `verdict`: the last checks, which produce the `report`. `messages` words each `divergence`.

`scope`, `isolation`, `network/`, `live_calls`, `stray_calls` and `handoffs` keep the program from
reaching the outside world. `inputs/` serves recorded files, variables, clocks and random values.
`faults/` has the failures that can be injected, and `foreign/` replays other tools' spans.
"""
