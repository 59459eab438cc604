"""A test's fakes reach its kept agent, or the test fails before anything runs."""

import pytest

from tests.pytest_plugin.project import enter_project, quick_pytest
from tests.support import witness
from tests.support.commands import command
from tests.support.programs import PYTHON, write

SHOP = """
    import os

    import playhead

    def pay(amount):
        with open(os.environ["WITNESS"], "w") as effects:
            print("paid", file=effects)
        return "sent"

    @playhead.tool
    def refund(amounts):
        return pay(amounts)

    @playhead.agent
    def support():
        return refund(ORDER({f"order {number}" for number in range(30)}))

    if __name__ == "__main__":
        support()
"""
TEST = """
    from unittest import mock

    import pytest

    import shop

    @pytest.fixture
    def faked(monkeypatch):
        monkeypatch.setattr(shop, "pay", lambda amount: "faked")

    live = pytest.mark.playhead("refund", live="tool:refund", match="order")

    @live
    def test_in_the_body(playhead_replay, monkeypatch):
        monkeypatch.setattr(shop, "pay", lambda amount: "faked")
        assert playhead_replay.rerun().output == "faked"

    @live
    def test_in_a_fixture(faked, playhead_replay):
        assert playhead_replay.rerun().output == "faked"

    @live
    def test_with_mock(playhead_replay):
        with mock.patch("shop.pay", return_value="faked"):
            assert playhead_replay.rerun().output == "faked"
"""


def keep(order, *flags):
    enter_project()
    write("shop.py", SHOP.replace("ORDER", order))
    write("app.py", "import shop\nshop.support()")
    assert command("record", *flags, "--", PYTHON, "app.py")[0] == 0
    assert command("keep", "last", "refund")[0] == 0
    assert witness.seen() == ["paid"]


def test_fakes_reach_an_agent_that_has_a_hash_seed():
    keep("sorted", "--per-agent")
    write("tests/test_refund.py", TEST)

    session = quick_pytest()

    assert (len(session.outcomes), session.failed()) == (3, set()), session.output
    assert witness.seen() == []


def test_a_command_that_they_cannot_reach_is_not_run():
    keep("sorted")
    write("tests/test_refund.py", TEST)

    outcomes = quick_pytest().outcomes

    assert ["This test replaces shop.pay" in each for each in outcomes.values()] == [True] * 3
    assert witness.seen() == []


@pytest.mark.parametrize("conftest", ["", "import shop"], ids=["not imported", "imported"])
def test_without_fakes_the_agent_gets_its_hash_seed(conftest):
    keep("list", "--per-agent")
    write("tests/conftest.py", conftest)

    assert quick_pytest().outcomes == {"test_refund": ""}
