"""Generates a kept test's source. Recorded text appears only escaped, and only in comments."""

import json
import re

from playhead.envelope.recording import Recording


def identifier(stem: str) -> str:
    return "test_" + re.sub(r"\W", "_", stem.removeprefix("test_"))


def source_of_test(recording: Recording, stem: str) -> str:
    imports = "import pytest\n" + ("\nimport playhead\n" if recording.unfinished else "")
    body = "".join(f"    {line}\n" if line else "\n" for line in _body(recording, stem))
    what = f"{'derived ' if recording.derived_from else ''}run {recording.id[:12]}"
    return (
        f'"""Replays {what}, offline, from recordings/{stem}.playhead."""\n\n'
        f'{imports}\n\n@pytest.mark.playhead("{stem}")\n'
        f"def {identifier(stem)}(playhead_replay):\n{body}"
    )


def _body(recording: Recording, stem: str) -> list[str]:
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
    return [*reproduce, "", *_next_step(recording, stem)]


def _failure(recording: Recording) -> str:
    if recording.status != "error":
        return ""
    kind = re.sub(r"[^\w.]", "", recording.root.error_text.partition(":")[0], flags=re.ASCII)
    return f"  # The recorded failure{': ' + kind[:40] if kind else ''}."


def _next_step(recording: Recording, stem: str) -> list[str]:
    tools = [node for node in recording.nodes if node.kind in ("tool", "retrieval")]
    suspects = [node for node in tools if node.failed] or tools
    selector = json.dumps(f"{suspects[-1].kind}:{suspects[-1].name}" if suspects else "tool:NAME")
    return [
        "# Next, test a fix. Run the changed tool for real, against the model's recorded replies:",
        f'#     @pytest.mark.playhead("{stem}", live={selector}, match="order")',
        "# Then assert on what must happen now:",
        f"#     assert result.select({selector})[0].output == ...",
    ]
