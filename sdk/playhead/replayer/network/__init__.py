"""Keeps a replay off the network, and keeps fake credentials out of what it does send.

`guard` refuses connections, except to the `hosts` that are allowed. `api_keys` has the placeholder
for a missing key, and `fake_secrets` finds placeholders and redaction markers in a request.
"""
