"""Matches each call to a recorded node, and compares the outcomes of the calls that ran.

Read `call_matcher` (the interface), `context` (the parts that every matcher uses), `tree_matcher`
(the rules: serve, run live or diverge) and `node_index` (when two inputs are equal). `ignore`,
`uncompared_fields`, `masks`, `generated_ids`, `live_model_ids` and the `pseudonym_*` files each
handle one kind of difference that does not count. `outcomes`, `printed_output` and
`abandoned_streams` compare results.

What counts as a call's input is decided in `recorder/capture/input.py`, and is part of the stored
format. `NodeIndex.find_equal` compares hashes first, and calls `difference` only for a numbered
`ignore=` rule, a masked value, a child program, or an input with `$context` or captured objects. A
rule for other inputs must change what is hashed, as `IgnoreRules.input` does.

A rule that accepts a changed input must put the recorded one in its place (`with_input`), or add
to `changes`. Otherwise `verdict` fails the replay on its digest. The other matchers are in
`foreign/span_matcher.py`, `foreign/models.py` and `serve/matcher.py`. Test a rule in
`tests/replayer/matching/`, and describe it in `docs/reference/replay.md`.
"""
