"""Turns a run into a pytest test, for `playhead keep`.

`keep.keep_run` is the entry point. It calls, in order, `staged_recording` (the file to commit),
`trusted_keys`, `program` (what the test runs), `template` (the test's source), `trial_replay` and
`files` (which writes everything).
"""
