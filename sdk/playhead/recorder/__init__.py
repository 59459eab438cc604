"""Records calls: each one that crosses the boundary becomes a node, and each node a span.

The entry point is `Recorder`, the scope that `playhead.init()` installs. A replay reuses `Run` and
`OpenNode`, so that it builds its nodes exactly as a recording does. Read in this order:

1. `recorder` starts a `Run` for each outermost call.
2. `open_node` follows one call from start to end. `node_events` adds what hooks see meanwhile.
3. `run` orders the nodes, and `completion` gives the root its digest.
4. `capture/` turns inputs and outputs into redacted data, and `files/` records the files used.
5. `sinks/` stores finished nodes, and `spans/` converts them to and from spans.
"""
