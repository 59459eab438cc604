"""The round trip that most tests make."""

import pytest

import playhead


def replayed(program, ref="last", **options):
    """Run `program` against a recording, require an equal digest, and give what it returned."""
    with playhead.replay(ref, **options) as replay:
        result = program()
    assert replay.recording.digest is not None
    assert replay.result.digest == replay.recording.digest
    return result


def divergence(program, ref="last", **options):
    """Require `program` to diverge from a recording, and give the message."""
    with pytest.raises(playhead.Divergence) as raised, playhead.replay(ref, **options):
        program()
    return str(raised.value)


def recorded(program, *args):
    with playhead.run("program"):
        result = program(*args)
    assert not playhead.load("last").unsupported
    return result
