"""Stubs, which serve an answer in place of running a call.

Start with `recorded`. It also serves overrides and faults, which `injection` chooses and
`overrides` builds. `process` stands in for a child program. `side_effects` and `argument_changes`
repeat what a call did besides returning.
"""
