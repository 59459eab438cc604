"""Analyses of finished recordings, with a package or module for each command.

- `links/`: `verify --links` and `show --provenance`
- `audit.py`: runs the checks of `verify --links` and `verify --replay` over a log
- `diff/`, `gate/`, `stats/`, `vary/`: the commands of those names

Read `conversation.py` first: the others use it to get at a model call's messages.
"""
