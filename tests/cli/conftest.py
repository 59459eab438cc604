import json
import shutil
from types import SimpleNamespace

import pytest

from tests.cli.shop import SHOP, refund_ran
from tests.support.programs import PYTHON, python, write

_THREE_RUNS = """
    import contextlib, json, playhead, shop

    playhead.init()
    ids = {}
    with contextlib.suppress(ValueError):
        shop.support(-1)
    ids["failed"] = playhead.load("last").id
    with playhead.run("evening", tags={"task": 7}) as run:
        shop.refund(5)
    ids["block"] = run.id
    shop.support(40)
    ids["agent"] = playhead.load("last").id
    print(json.dumps(ids))
"""


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Makes each folder of recordings once, since every process costs half a second."""
    made = {}

    def copy(*arguments, into):
        if arguments not in made:
            folder = tmp_path_factory.mktemp("recorded")
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(folder)
                write("shop.py", SHOP)
                write("three_runs.py", _THREE_RUNS)
                done = python(*arguments, env={"XDG_CONFIG_HOME": str(folder / "config")})
            assert done.returncode == 0, done.stderr
            assert refund_ran()
            made[arguments] = folder, done
        folder, done = made[arguments]
        shutil.copytree(folder, into, dirs_exist_ok=True)
        return done

    return copy


@pytest.fixture
def runs(made_once, tmp_path):
    """`shop.py` and a log with three runs, oldest first: `failed`, `block` and `agent`."""
    return SimpleNamespace(**json.loads(made_once("three_runs.py", into=tmp_path).stdout))


@pytest.fixture
def command(made_once, tmp_path):
    """`shop.py`, and a log with the run of `playhead record -- python shop.py 40`."""
    made_once("-m", "playhead", "record", "--", PYTHON, "shop.py", "40", into=tmp_path)


@pytest.fixture
def stranger(tmp_path_factory):
    """The environment of a user who has none of this one's keys."""
    return {"XDG_CONFIG_HOME": str(tmp_path_factory.mktemp("stranger"))}
