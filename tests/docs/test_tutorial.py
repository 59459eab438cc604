"""The tutorial, followed from top to bottom."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.docs.examples import examples
from tests.support.programs import PYTHON, python
from tests.support.shared import REPOSITORY

REFUND = "def refund(order: str, amount: float) -> str:\n"


@pytest.fixture
def model():
    """The script that plays the model. It prints its URL."""
    command = [PYTHON, REPOSITORY / "examples/stand_in.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield process
        process.terminate()


@examples(
    "docs/tutorial.md",
    export="export OPENAI_BASE_URL",
    record="$ playhead record",
    show="$ playhead show",
    replay="The digests are equal",
    fix="if amount >",
    live="--live tool:refund",
    keep="$ playhead keep",
    test="def test_refund",
    verify="$ playhead verify",
)
def test_a_bad_refund_is_recorded_replayed_fixed_and_kept(
    export, record, show, replay, fix, live, keep, test, verify, model
):
    agent = Path(shutil.copy(REPOSITORY / "examples/support_agent.py", "."))
    variables = {}
    url = model.stdout.readline().strip()
    export.run_in_shell({"http://127.0.0.1:40123/v1": url}, variables=variables)
    record.run_in_shell(variables=variables)
    show.run_in_shell()

    model.terminate()
    replay.run_in_shell(variables=variables)
    assert Path("payments.txt").read_text() == "A-1042 4000 EUR\n"

    head, _, body = agent.read_text().partition(REFUND)
    fix.save(agent, before=head + REFUND)
    agent.write_text(agent.read_text() + body)
    live.run_in_shell(variables=variables)

    keep.run_in_shell()
    test.save("tests/test_refund.py", before="import pytest\n")
    assert "1 passed" in python("-m", "pytest", env=variables).stdout
    verify.run_in_shell()
