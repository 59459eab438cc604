"""Questions put to the contender of a worker's process, about what it does rather than its cost."""

import json
import time
from collections.abc import Sequence
from unittest import mock

from benchmarks.peers import worker

_DEFAULT_ATTRIBUTE_LIMIT = 128
LINGER_SECONDS = 6
"""Past the 5 s for which the OpenTelemetry SDK gathers a batch."""


def written_before_the_end(number: int) -> int:
    """The bytes that a `kill -9` would leave of a run, a while after its last call."""
    contender, sizes = worker.contender, []
    converse, before = contender.agent.converse, contender.bytes_stored()

    def linger(number: int) -> None:
        converse(number)
        time.sleep(LINGER_SECONDS)
        sizes.append(contender.bytes_stored())

    with mock.patch.object(contender.agent, "converse", linger):
        contender.record(number, "lingering")
    return sizes[0] - before


def errors_with_a_word_changed(numbers: Sequence[int], round_number: int) -> list[str]:
    """The class of what each replay raised, if anything, with a word added to the first prompt."""
    contender, errors = worker.contender, []
    for number in numbers:
        first = next(each for each in contender.agent.scripts[number] if each["role"] == "user")
        with mock.patch.dict(first, content=f"Urgent. {first['content']}"):
            try:
                contender.replay(number, f"{round_number}-{number}")
            except Exception as error:
                errors.append(type(error).__name__)
    return errors


def model_calls_cut() -> int:
    """Those spans in a file of JSON lines that have as many attributes as the SDK will keep."""
    (file,) = worker.contender.folder.iterdir()
    with file.open() as lines:
        counts = (len(json.loads(line)["attributes"]) for line in lines)
        return sum(count >= _DEFAULT_ATTRIBUTE_LIMIT for count in counts)
