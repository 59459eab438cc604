"""Finds personal data in plain text. The entry point is `detector.PersonalDetector`.

Read `detector` first. `emails`, `phones`, `accounts` and `ssns` find the built-in kinds, and
`custom` and `field_text` apply the user's own rules.
"""
