"""The plugin's pytest hooks, its marker and its fixture."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

from playhead_pytest import placeholders
from playhead_pytest.users import FIXTURE, MARKER, uses_playhead

if TYPE_CHECKING:
    from playhead_pytest.case import Case

_CASE: pytest.StashKey[Case] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("playhead", "replaying recorded agents")
    group.addoption(
        "--playhead-record",
        choices=("none", "missing", "all"),
        default="none",
        help="Run tests live and record them: those whose recording is missing, or all.",
    )
    group.addoption(
        "--playhead-unused", action="store_true", help="List the recordings that no test uses."
    )


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None]:
    _skip_assert_rewriting(early_config)
    with placeholders.for_conftests(early_config):
        return (yield)


def _skip_assert_rewriting(config: pytest.Config) -> None:
    """Stop pytest from rewriting asserts in Playhead's packages. It has no public API for this."""
    marked = getattr(config.pluginmanager.rewrite_hook, "_must_rewrite", None)
    if isinstance(marked, set):
        marked -= {"playhead", "playhead_exporter", "playhead_semconv"}


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARKER}(name=None, **options): run the test against tests/recordings/NAME.playhead, "
        "with the options of playhead.replay().",
    )
    if config.getoption("playhead_unused"):
        from playhead_pytest.unused import UnusedRecordings

        config.pluginmanager.register(UnusedRecordings(config), "playhead-unused")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    with placeholders.for_collecting(collector):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    with _as_a_case(item) if uses_playhead(item) else contextlib.nullcontext():
        return (yield)


@contextlib.contextmanager
def _as_a_case(item: pytest.Item) -> Iterator[None]:
    from playhead_pytest.case import Case

    assert isinstance(item, pytest.Function)
    case = item.stash[_CASE] = Case(item)
    try:
        with case.environment():
            yield
    finally:
        del item.stash[_CASE]  # Free the recording, since pytest keeps the item.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    __tracebackhide__ = True
    case = item.stash.get(_CASE, None)
    with contextlib.nullcontext() if case is None else case.around_the_test():
        return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    if call.excinfo is not None and _CASE in item.stash:
        from playhead_pytest.failures import trim_traceback

        call.excinfo = trim_traceback(call.excinfo, item)


@pytest.fixture(name=FIXTURE)
def _fixture(request: pytest.FixtureRequest) -> Case:
    """This test's replay: `.rerun()`, `.run()`, `.turns()`, `.recording`, `.result`, `.report`."""
    if _CASE not in request.node.stash:
        pytest.fail(f"Name {FIXTURE} as an argument, or mark the test `{MARKER}`.", pytrace=False)
    case: Case = request.node.stash[_CASE]
    return case
