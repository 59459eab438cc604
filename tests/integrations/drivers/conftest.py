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
        return list(playhead.load("last").unsupported)

    return record
