"""What Python 3.14 and 3.15 added to the language."""

import concurrent.futures
import sys
import typing
from dataclasses import dataclass

import pytest

import playhead
from playhead.envelope.values import DecodeError, canonical, decode, encode
from tests.support.programs import python, write
from tests.support.replays import divergence, replayed

since_3_14 = pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14")
since_3_15 = pytest.mark.skipif(sys.version_info < (3, 15), reason="needs Python 3.15")

if typing.TYPE_CHECKING:
    from builtins import frozendict
    from decimal import Decimal


@dataclass
class Price:
    euros: int


def echoing(value):
    return playhead.agent(lambda: playhead.tool(lambda given: given, name="echo")(value), name="a")


@since_3_14
def test_arguments_keep_their_names_where_an_annotation_cannot_be_evaluated(log):
    class Shop:
        @playhead.tool(exclude="client")
        def refund(self, amount: Decimal, client, to: Shop = None):  # noqa: F821
            return amount

    playhead.agent(lambda: Shop().refund(4, object()), name="a")()
    assert playhead.load("last").select("tool")[0].input == {"amount": 4, "to": None}


@since_3_14
def test_marking_a_function_leaves_its_annotations_for_later():
    asked = []

    @playhead.tool
    def refund(amount: asked.append(1) or int): ...

    assert not asked
    assert typing.get_type_hints(refund) == {"amount": int}


def test_annotations_that_were_assigned_survive_marking():
    def replaced(amount): ...
    def changed(amount: str): ...

    replaced.__annotations__ = {"amount": Price}
    changed.__annotations__["amount"] = Price
    for function in replaced, changed:
        assert typing.get_type_hints(playhead.tool(function)) == {"amount": Price}


@since_3_14
def test_a_pool_of_interpreters_works_while_recording_and_needs_leave_in_replay(log):
    @playhead.agent
    def power():
        with concurrent.futures.InterpreterPoolExecutor(1) as pool:
            return pool.submit(pow, 2, 3).result()

    assert power() == 8
    assert 'allow_hosts="subinterpreter"' in divergence(power)
    assert replayed(power, allow_hosts="subinterpreter") == 8


@since_3_14
def test_a_template_string_is_compared_and_rebuilt(log):
    def prompt(name):
        return eval('t"Hello {name!r:>9}, {api_key}"', {"name": name, "api_key": "hunter2-hunter2"})

    echoing(prompt("Ada"))()
    assert "hunter2" not in str(playhead.load("last").select("tool")[0].input_data)
    assert "{+Bo+}" in divergence(echoing(prompt("Bo")))
    assert repr(decode(encode(prompt("Ada")), imports=False)) == repr(prompt("Ada"))


@since_3_15
def test_a_frozendict_is_compared_and_rebuilt(log):
    class Row(frozendict): ...

    value = frozendict({"a": Row(b=(1,)), frozendict(c=2): 3})
    echoing(value)()
    served = replayed(echoing(value))
    assert (served, type(served), type(served["a"])) == (value, frozendict, Row)
    assert "differs" in divergence(echoing(value | {"a": 0}))
    assert canonical(encode(frozendict({1: 1, 2: 2}))) == canonical(
        encode(frozendict({2: 2, 1: 1}))
    )


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="this Python has frozendict")
def test_a_type_that_this_python_lacks_is_named():
    with pytest.raises(DecodeError, match=r"frozendict.*this version of Python"):
        decode({"$type": "frozendict", "value": {}}, imports=False)


@since_3_15
def test_clocks_that_are_imported_lazily_replay():
    program = """
        import playhead
        lazy from datetime import datetime
        lazy from random import random
        lazy from time import time
        lazy from uuid import uuid4

        @playhead.agent
        def draw():
            return datetime.now(), random(), time(), uuid4()

        playhead.init()
        first = draw()
        with playhead.replay("last"):
            print(draw() == first)
    """
    done = python(write("app.py", program))
    assert (done.stdout, done.stderr) == ("True\n", "")
