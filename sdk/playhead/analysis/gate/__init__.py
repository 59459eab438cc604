"""The gate: replays kept recordings, injects faults, and scores what survives."""
