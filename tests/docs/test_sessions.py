"""The examples on sessions."""

from tests.cli.test_sessions import AGENT
from tests.docs.examples import examples
from tests.docs.shell import quick
from tests.support.programs import python


@examples("docs/reference/sessions.md", show="$ playhead show", test="def test_refund")
def test_a_session_is_shown_and_kept(show, test, module, log):
    support = module("support", AGENT)
    support.chat("ada", "81", "Hello")
    support.chat("ada", "81", "Refund order 7")
    show.run_in_shell()
    quick("keep", "--session", "81", "refund")
    test.save("tests/test_refund.py", before="import pytest\n")
    assert "1 passed" in python("-m", "pytest").stdout
