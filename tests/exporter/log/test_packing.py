import base64
import random

import pytest

from playhead_exporter.log import Log, verify
from playhead_exporter.log.format import compression
from playhead_exporter.log.format import compression as recent_module
from playhead_exporter.log.writer import Writer
from tests.exporter.log.making import contents, node, run_id


def size_of(folder):
    return sum(map(len, contents(folder).values()))


def test_an_image_carried_through_ten_turns_is_stored_once(folder):
    image = base64.b64encode(random.Random(0).randbytes(3 << 20)).decode()
    writer, bodies = Writer(folder), []
    for turn in range(10):
        tools = [node(1, 100 + turn * 20 + number) for number in range(20)]
        bodies += [node(1, turn + 1, payload=image + "more " * turn), *tools]
        writer.append(bodies[-21:])
    assert size_of(folder) < 1.1 * (3 << 20)
    assert Log.open(folder).read(run_id(1)).bodies == tuple(bodies)


@pytest.mark.parametrize("turns", [30, 150])
def test_a_growing_conversation_costs_about_its_last_turn(turns):
    generator, history, recent, stored = random.Random(0), b"", (), 0
    for number in range(turns):
        history += generator.randbytes(1000).hex().encode()
        bases = [body for _, body in compression.choose_bases(recent, len(history))]
        stored += len(compression.compress(history, bases))
        recent = compression.add_recent(recent, number, history)
    assert stored < 1.4 * turns * 1000


def test_the_work_and_memory_for_a_body_do_not_grow_with_its_run():
    generator, recent = random.Random(0), ()
    for number in range(2000):
        size = generator.choice([200, 3000, 1 << 20]) + generator.randrange(100)
        assert (
            sum(len(body) for _, body in compression.choose_bases(recent, size)) < 3 * size + 9000
        )
        recent = compression.add_recent(recent, number, bytes(size))
        assert len(recent) <= 8


def test_runs_forgotten_to_save_memory_still_read_back(folder, monkeypatch):
    monkeypatch.setattr(recent_module, "_MAX_RECENT_BYTES", 1000)
    writer = Writer(folder)
    for number in range(1, 4):
        writer.append([node(run, number) for run in range(1, 20)])
    assert verify(folder).intact
    assert Log.open(folder).read(run_id(1)).bodies == tuple(node(1, n) for n in (1, 2, 3))
