import asyncio
import json
import ssl
import subprocess
import threading

import pytest

from playhead.envelope.values import DecodeError, Opaque, decode_error, encode_error
from tests.envelope.values.samples import Refused, matches, raise_again


class Slotted(Exception):
    __slots__ = ("code",)

    def __init__(self, code):
        self.code = code


class Both(ValueError, OSError):
    pass


ERRORS = [
    (Refused(7), "order"),
    (Slotted(3), "code"),
    (Both("a"), "errno"),
    (KeyError("\ud800"), "args"),
    (OSError("only a message"), "filename"),
    (OSError(2, "gone", "a", None, "b"), "filename2"),
    (BlockingIOError(11, "again", 5), "characters_written"),
    (ssl.SSLCertVerificationError(1, "bad"), "strerror"),
    (UnicodeDecodeError("utf-8", b"a\xff", 1, 2, "bad"), "object"),
    (SyntaxError("bad", ("f.py", 1, 2, "x y")), "lineno"),
    (StopIteration((1,)), "value"),
    (SystemExit(3), "code"),
    (ModuleNotFoundError("no", name="shop"), "name"),
    (AttributeError("no", name="total"), "name"),
    (asyncio.CancelledError(), "args"),
    (json.JSONDecodeError("bad", "{x", 1), "colno"),
    (subprocess.CalledProcessError(2, ["ls"], b"out", b"\xff"), "stderr"),
]


@pytest.mark.parametrize(("error", "name"), ERRORS, ids=[type(e).__name__ for e, _ in ERRORS])
def test_an_error_comes_back_with_its_state(error, name):
    back = raise_again(error)
    assert (back.args, getattr(back, name)) == (error.args, getattr(error, name))


def test_a_group_can_be_split_again():
    inner = ExceptionGroup("inner", (Refused(1),))
    group = BaseExceptionGroup("outer", [inner, KeyboardInterrupt()])
    back = raise_again(group)
    assert repr(back) == repr(group)
    assert back.subgroup(Refused).exceptions[0].exceptions[0].order == 1


def test_cause_and_notes_come_back_but_do_not_count():
    error = Refused(1)
    error.add_note("in task 42")
    error.__cause__ = KeyError("k")
    error.__cause__.__cause__ = error
    back = raise_again(error)
    assert (back.__notes__, back.__cause__.args) == (["in task 42"], ("k",))
    assert back.__cause__.__cause__ is back
    assert matches([error], [Refused(1)])


def test_an_opaque_attribute_becomes_a_placeholder():
    assert type(raise_again(Refused(1, api_key=threading.Lock())).api_key) is Opaque


@pytest.mark.parametrize("args", [(object(),), (object(), "timed out", threading.Lock())])
def test_opaque_arguments_print_as_they_did(args):
    assert str(raise_again(RuntimeError(*args))) == str(RuntimeError(*args))


def test_the_summary_names_the_type_and_the_frames():
    with pytest.raises(Refused) as caught:
        raise Refused(7)
    data = encode_error(caught.value)
    assert (data["type"], data["message"]) == (f"{Refused.__module__}.Refused", "refused 7")
    assert data["traceback"].endswith("in test_the_summary_names_the_type_and_the_frames")


def test_an_error_that_cannot_be_printed_is_still_encoded():
    class Mute(Exception):
        def __str__(self):
            raise RuntimeError

    assert encode_error(Mute())["message"] == "<exception str() failed>"


def test_an_error_of_an_unknown_class_is_undecodable():
    data = encode_error(Refused(1))
    data["value"]["class"] = "Gone"
    with pytest.raises(DecodeError, match="Gone"):
        decode_error(data, imports=False)


@pytest.mark.parametrize("data", [None, {}, {"value": 1}])
def test_what_is_not_an_error_is_undecodable(data):
    with pytest.raises(DecodeError):
        decode_error(data, imports=False)
