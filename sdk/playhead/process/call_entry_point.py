"""The program that `playhead replay` runs for a recording that has an entry point."""

import asyncio
import contextlib

from playhead.process.attach_replay import Attached
from playhead.runtime import entry_points


def main() -> None:
    replay, ipc_dir = Attached.replay, Attached.ipc_dir
    if replay is None or ipc_dir is None:
        raise SystemExit("This is run by `playhead replay`.")
    try:
        function = replay.entry_point()
        if not replay.recording.is_inbound:
            entry_points.arguments(replay.recording, function)
        with contextlib.suppress(asyncio.CancelledError):  # The report covers a cancellation.
            replay.run(function)
    except entry_points.CannotRunError as error:
        ipc_dir.put("cannot_run", str(error))
        raise SystemExit(2) from None


if __name__ == "__main__":
    main()
