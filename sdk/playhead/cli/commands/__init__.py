"""One module for each command, with a Typer `app`. `playhead.cli` says how to add one."""
