"""Recordings name some of the integrations' own classes, which must stay where a replay looks."""

import importlib

import pytest


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("playhead.integrations.langchain.ids", "Uncounted"),
        ("playhead.integrations.mcp.breaking", "ConnectionBroke"),
        ("playhead.integrations.smolagents.tools", "Picture"),
    ],
)
def test_a_class_that_recordings_store_keeps_its_module_and_name(module, name):
    cls = getattr(importlib.import_module(module), name)

    assert (cls.__module__, cls.__qualname__) == (module, name)
