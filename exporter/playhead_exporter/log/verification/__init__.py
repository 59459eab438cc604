"""Verifies logs and bundles. The entry points are `verifier.verify` and `bundle.read_bundle`.

Read `verifier` first, then `findings`, `database` and `bundle`.
"""
