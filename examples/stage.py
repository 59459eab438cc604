"""How the demo talks: headings, commands with their output, and claims that it checks."""

import json
import shlex
import subprocess
import sys
import time

from rich.console import Console

console = Console(markup=False, highlight=False, soft_wrap=True)


def heading(text: str) -> None:
    if console.is_terminal:
        time.sleep(1.5)  # Time to read the last scene.
    console.print(f"\n── {text} ".ljust(81, "─"), style="bold")


def say(text: str, style: str = "") -> None:
    console.print(text, style=style)


def run(command: str, status: int = 0) -> None:
    """Show a command, run it on this terminal, and require its exit status."""
    say(f"\n$ {command}", "bold cyan")
    if (actual := subprocess.run(shlex.split(command)).returncode) != status:
        sys.exit(f"The demo stops here: that command exited with {actual}, not {status}.")


def read(*arguments: str) -> dict:
    """What a `playhead` command gives with --json."""
    return json.loads(
        subprocess.run(["playhead", *arguments, "--json"], stdout=subprocess.PIPE).stdout
    )


def claim(holds: bool, text: str) -> None:
    if not holds:
        sys.exit(f"The demo stops here, since this is not true: {text}")
    say(f"✓ {text}", "green")
