"""Records a command: its whole process as one run, or each of its agents as one."""

from __future__ import annotations

import json
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from playhead.envelope.digest import Leaf
from playhead.record import sealing
from playhead.runtime import handover, launching, recording
from playhead.runtime.rules import redaction_for
from playhead.runtime.settings import Settings
from playhead_exporter.redact import Redactor


@dataclass(frozen=True)
class Recorded:
    exit_status: int
    run_id: str | None = None
    problem: str | None = None


def record_command(command: Sequence[str], settings: Settings, *, per_agent: bool) -> Recorded:
    redaction = redaction_for(settings)  # Wrong settings stop this before the command starts.
    sink = recording.open_log(settings)
    run_id = secrets.token_hex(16)
    seed = os.environ.get("PYTHONHASHSEED", "")
    variables = {
        "PYTHONHASHSEED": seed if seed.isdigit() else str(1 + secrets.randbelow(2**32 - 1)),
        "PLAYHEAD_LOG": str(settings.log),
        handover.RULES_VARIABLE: json.dumps(redaction.rules.items),
    }
    if settings.pseudonym_key:
        variables["PLAYHEAD_PSEUDONYM_KEY"] = settings.pseudonym_key
    if settings.checkpoints:
        variables["PLAYHEAD_CHECKPOINTS"] = str(settings.checkpoints)
    redactor = Redactor(redaction.rules, redaction.pseudonym)
    plan = {
        "run": run_id,
        "name": redactor.text(launching.program_name(command)),
        "command": redactor.command(command),
        "application": launching.application_of(command),
        "log": str(settings.log),
        "skip": settings.skip,
        "redact": redaction.rules.names,
        "per_agent": per_agent,
    }
    with launching.new_handover() as files:
        files.put("record", plan)
        status = launching.launch(command, files, variables)
        if not files.get("attached"):
            return Recorded(
                status, problem=f"Nothing was recorded. {launching.not_attached(files)}"
            )
        if per_agent:
            return Recorded(status)
        if (ended := files.get("ended")) is None:
            return Recorded(
                status, run_id, "The run is incomplete: its process did not exit in good order."
            )
        (root,) = files.get_nodes("root")
    leaves = [Leaf(id, parent, bytes.fromhex(hash)) for id, parent, hash in ended["leaves"]]
    sink.add(run_id, sealing.seal_command(root, leaves, ended["gap"], status), 0)
    stored = recording.flush()
    return Recorded(status, run_id, None if stored else "The end of the run did not reach the log.")
