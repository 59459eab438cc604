"""Finds credentials in plain text. The entry point is `detector.SecretDetector`.

Read `detector`, then `names` and `values`. A secret is found by its form (`token_patterns`), its
name (`assignments`), its command (`clients`, `shell`), its syntax (`syntaxes`, `quoted_rows`), or
because it was seen before (`known_values`, `typed`).
"""
