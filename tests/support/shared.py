"""Real inputs that live beside the repository, where that folder exists."""

import json
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
DATA = REPOSITORY.parent / "shared" / "data"


def shared_file(name):
    if not (DATA / name).exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return DATA / name


def shared_rows(name):
    with shared_file(name).open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
