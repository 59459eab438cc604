"""Generates a kept test's source. Recorded text appears only escaped, and only in comments."""

import json
import re
from collections.abc import Sequence

from playhead.envelope.recording import Recording


def identifier(stem: str) -> str:
    return "test_" + re.sub(r"\W", "_", stem.removeprefix("test_"))


def source_of_test(turns: Sequence[Recording], stem: str) -> str:
    first = turns[0]
    breaks_off = any(run.unfinished for run in turns)
    imports = "import pytest\n" + ("\nimport playhead\n" if breaks_off else "")
    lines = [*(_each_turn(turns) if turns[1:] else _one_run(first)), "", *_next_step(turns, stem)]
    body = "".join(f"    {line}\n" if line else "\n" for line in lines)
    derived = "derived " if first.derived_from else ""
    what = f"{len(turns)} {derived}turns" if turns[1:] else f"{derived}run {first.id[:12]}"
    return (
        f'"""Replays {what}, offline, from recordings/{stem}.playhead."""\n\n'
        f'{imports}\n\n@pytest.mark.playhead("{stem}")\n'
        f"def {identifier(stem)}(playhead_replay):\n{body}"
    )


def _each_turn(turns: Sequence[Recording]) -> list[str]:
    if not any(run.unfinished or run.foreign for run in turns):
        return [
            "results = [turn.rerun() for turn in playhead_replay.turns()]",
            "assert [result.status for result in results] == [",
            *(f'    "{run.status}",{_failure(run)}' for run in turns),
            "]",
        ]
    lines = ["turns = playhead_replay.turns()"]
    for run in turns:
        lines += ["", "next(turns)", *_one_run(run)]
    return lines


def _one_run(recording: Recording) -> list[str]:
    if recording.unfinished:
        reproduce = [
            "# The recording breaks off in a call, and the replay must get as far.",
            'with pytest.raises(playhead.Divergence, match="incomplete run stopped"):',
            "    playhead_replay.rerun()",
        ]
    elif recording.foreign:
        reproduce = ["result = playhead_replay.rerun()", 'assert result.status != "incomplete"']
    else:
        check = f'assert result.status == "{recording.status}"'
        reproduce = ["result = playhead_replay.rerun()", check + _failure(recording)]
    return reproduce


def _failure(recording: Recording) -> str:
    if recording.status != "error":
        return ""
    kind = re.sub(r"[^\w.]", "", recording.root.error_text.partition(":")[0], flags=re.ASCII)
    return f"  # The recorded failure{': ' + kind[:40] if kind else ''}."


def _next_step(turns: Sequence[Recording], stem: str) -> list[str]:
    nodes = [(place, node) for place, run in enumerate(turns) for node in run.nodes]
    tools = [(place, node) for place, node in nodes if node.kind in ("tool", "retrieval")]
    suspects = [(place, node) for place, node in tools if node.failed] or tools
    place, suspect = suspects[-1] if suspects else (0, None)
    selector = json.dumps(f"{suspect.kind}:{suspect.name}" if suspect else "tool:NAME")
    result = f"results[{place}]" if turns[1:] else "result"
    return [
        "# Next, test a fix. Run the changed tool for real, against the model's recorded replies:",
        f'#     @pytest.mark.playhead("{stem}", live={selector}, match="order")',
        "# Then assert on what must happen now:",
        f"#     assert {result}.select({selector})[0].output == ...",
    ]
