"""`playhead gate`: replays kept recordings under injected faults, and scores what survives.

The entry point is `runner.run_gate`, with settings from `rules.resolve`. It finds recordings
(`recordings.py`), chooses scenarios (`plan.py`), and judges each replay (`verdicts.py`).
`results.py` computes the score, and `reports.py` formats it.
"""
