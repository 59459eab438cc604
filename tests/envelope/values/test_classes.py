import json
import os
import subprocess
import sys
from collections import namedtuple
from dataclasses import dataclass
from types import ModuleType

import pytest

from playhead.envelope.values import DecodeError, canonical, decode, encode
from tests.envelope.values.samples import round_trip

SCRIPT = """
from dataclasses import dataclass
from playhead.envelope.values import decode, dumps, encode

@dataclass
class Order:
    tags: set

if __name__ == "__main__":
    data = encode(Order({"a", "b", "c", "d"}))
    assert type(decode(data, imports=True)) is Order
    print(dumps(data))
"""


@pytest.mark.parametrize("command", [["shop_script.py"], ["-m", "shop_script"]])
def test_a_class_from_a_script_is_the_same_once_imported(command, tmp_path, monkeypatch):
    (tmp_path / "shop_script.py").write_text(SCRIPT)
    environment = {**os.environ, "PYTHONHASHSEED": "1"}
    output = subprocess.check_output([sys.executable, *command], cwd=tmp_path, env=environment)
    data = json.loads(output)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        order = decode(data, imports=True)
        assert type(order) is sys.modules["shop_script"].Order
        assert canonical(encode(order)) == canonical(data)
    finally:
        sys.modules.pop("shop_script", None)


def naming(module):
    return {"$type": "dataclass", "class": "Order", "fields": {}, "$aside": {"module": module}}


def test_nothing_is_imported_without_leave(tmp_path, monkeypatch):
    (tmp_path / "unloaded_shop.py").write_text(SCRIPT)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(DecodeError, match="Import unloaded_shop"):
        decode(naming("unloaded_shop"), imports=False)
    assert "unloaded_shop" not in sys.modules


def test_a_module_that_exits_on_import_is_reported(tmp_path, monkeypatch):
    (tmp_path / "exiting_shop.py").write_text("raise SystemExit(3)")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(DecodeError, match="importing exiting_shop failed"):
        decode(naming("exiting_shop"), imports=True)


def test_a_lazy_module_is_not_asked_for_the_class(monkeypatch):
    asked, module = [], ModuleType("lazy_shop")
    module.__getattr__ = asked.append
    monkeypatch.setitem(sys.modules, "lazy_shop", module)
    assert decode(naming("lazy_shop"), imports=False, strict=False).type_name == "lazy_shop.Order"
    assert asked == []


def define():
    @dataclass
    class Local:
        number: int

    return Local


def test_a_local_class_comes_back_as_the_one_encoded():
    older, newer = define(), define()
    assert type(round_trip(older(1))) is older
    assert type(round_trip(newer(1))) is newer


def test_a_local_class_that_was_defined_again_comes_back_as_the_new_one():
    recorded = define()
    data = encode(recorded(1))
    replayed = define()
    assert type(decode(data, imports=False)) is replayed


def test_a_local_class_that_this_process_never_encoded_is_found():
    def make():
        @dataclass
        class Unseen:
            pass

        return Unseen

    classes = make(), make()
    data = {**naming(__name__), "class": classes[0].__qualname__}
    assert type(decode(data, imports=False)) is classes[1]


def test_namesakes_are_told_apart_by_their_fields():
    rows = [namedtuple("Row", "a")(1), namedtuple("Row", "b c")(2, 3)]
    assert list(map(type, round_trip(rows))) == list(map(type, rows))


def test_the_codec_loads_no_library_of_its_own_accord():
    program = (
        "import sys; from playhead.envelope.values import encode; encode([object(), OSError()]);"
        "print(*{'pydantic', 'numpy', 'attr', 'httpx', 'requests'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b""
