from pathlib import Path

import playhead
from tests.docs import pages
from tests.docs.examples import examples
from tests.docs.shell import page_at


@examples("README.md", start="playhead record -- python app.py")
def test_a_program_is_recorded_replayed_kept_and_verified(start, app, server):
    printed = "".join(start.run_in_shell(visit=page_at))
    assert f"The digests are equal: {playhead.load('last').digest}" in printed
    assert len(server.requests) == 2  # The recording's, and none since.
    assert "Verified." in printed
    assert list(Path("tests").glob("test_*.py"))


def test_the_readme_links_to_at_most_ten_pages():
    assert len({each.partition("#")[0] for each in pages.links("README.md")}) <= 10
