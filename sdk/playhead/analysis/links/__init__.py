"""Follows the causal links in a run: from a model's request to a tool, and back to a prompt.

The entry points are `check.check_links` and `provenance.provenance_of`. Read in this order:

1. `tool_calls.py`: the two ends of a link.
2. `pairs.py` pairs tool calls with requests, and `quotes.py` finds tool results in prompts.
3. `arguments.py` and `results.py` compare them, using `normalize.py` and `equivalence.py`.
4. `check.py` reports broken links, except those that `exemptions.py` can explain.
"""
