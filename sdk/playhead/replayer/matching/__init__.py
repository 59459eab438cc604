"""Matches each call to a recorded node, and compares the outcomes of the calls that ran.

Read `call_matcher` (the interface), `context` (the parts that every matcher uses), `tree_matcher`
(the rules: serve, run live or diverge) and `node_index` (when two inputs are equal). `ignore`,
`ignored_fields`, `masks`, `generated_ids`, `id_map` and the `pseudonym_*` files each handle one
kind of difference that does not count. `outcomes` and `printed_output` compare results.
"""
