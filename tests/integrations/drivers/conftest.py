import pytest

import playhead


@pytest.fixture
def empty_run(log):
    with playhead.run("empty"):
        pass


@pytest.fixture
def listed(log):
    """Records a program, and gives what its run lists as unsupported."""

    def record(program):
        with playhead.run("program"):
            program()
        return [each for each in playhead.load("last").unsupported if each != "no call at all"]

    return record
