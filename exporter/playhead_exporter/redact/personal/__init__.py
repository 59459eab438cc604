"""Finds personal data in plain text. The entry point is `detector.PersonalDetector`.

Read `detector` first. `emails`, `phones` and `accounts` find the built-in kinds, and `custom` and
`field_text` apply the user's own rules.
"""
