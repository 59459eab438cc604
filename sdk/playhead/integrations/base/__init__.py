"""Building blocks for framework integrations.

Start with `intercept`, which hooks one function, and `subclasses`, which hooks a method in a whole
class hierarchy. `compatibility` checks the library's version. The rest are for special needs: a
tool's own code (`user_code`), its changes to the framework's state (`side_effects`), sessions and
memories (`stores`), generated ids (`library_uuids`), and context variables (`context_vars`).
"""
