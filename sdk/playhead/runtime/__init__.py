"""Connects the recorder, the replayer and the integrations behind the public functions.

Read in this order:
- `api`: `init()`, `replay()`, `load()` and `flush()`, the entry points.
- `settings` and `pyproject`: where settings come from.
- `hook_table` and `hooks`: which libraries are patched, and when.
- `record_session`, with `redaction_rules`, `backends`, `setup_errors`, `program_exit`: recording.
- `replay_session`, with `entry_points`, `children` and `linked_replay`: replaying.
- `sources/`: finding and loading recordings.
"""
