"""What users may rely on, read from the code. Run this module to rewrite `public.txt`."""

import dataclasses
import dis
import enum
import inspect
import json
import tomllib
from pathlib import Path

import typer.main

import playhead
import playhead.integrations
import playhead_exporter
import playhead_exporter.redact
import playhead_semconv
from playhead import cli
from playhead.analysis.gate.rules import GateRules
from playhead.replayer.faults.table import BUILT_IN as FAULTS
from playhead.replayer.report import Report
from playhead.runtime import hook_table, kept_recordings
from playhead.runtime.settings import Settings
from playhead_pytest import plugin, users
from playhead_pytest.case import Case

LISTING = Path(__file__).with_name("public.txt")
PROJECT = Path(__file__).parents[2] / "pyproject.toml"

MODULES = {
    playhead: playhead.__all__,
    playhead.integrations: playhead.integrations.__all__,
    playhead_exporter: playhead_exporter.__all__,
    playhead_exporter.redact: ["personal_data_in"],
}

# Each type that users are handed, and those of its members that only Playhead itself uses.
TYPES = {
    "Recording": (playhead.Recording, "has_stdout of"),
    "Node": (
        playhead.Node,
        "absorbed_cancel arguments_data chunk_marks end entropy files moments printed remarks "
        "start stream trusted",
    ),
    "Replay": (playhead.Replay, "bad_option close entry_point open"),
    "Report": (Report, ""),
    "Divergence": (playhead.Divergence, ""),
    "playhead_replay": (Case, "around_the_test environment records"),
    "SigningSpanExporter": (playhead_exporter.SigningSpanExporter, "write"),
    "Block": (playhead.integrations.Block, ""),
    "Patches": (
        playhead.integrations.Patches,
        "active around_coroutine awaited incompatible instead rebind undo",
    ),
}
_NOT_CONSTRUCTED = (
    playhead.Recording,
    playhead.Node,
    playhead.Replay,
    playhead.integrations.Patches,
)


def python_names():
    """By module or type: its names, each with its parameters if it can be called."""
    found = {
        module.__name__: sorted(_written(name, getattr(module, name)) for name in names)
        for module, names in MODULES.items()
    }
    for title, (cls, internal) in TYPES.items():
        public = members(cls) - set(internal.split())
        found[title] = sorted(_written(name, vars(cls).get(name)) for name in public)
    return found


def members(cls):
    names = {*vars(cls), *inspect.get_annotations(cls)}
    if not dataclasses.is_dataclass(cls):
        names |= _assigned_by(cls.__init__)
    return {name for name in names if not name.startswith("_")}


def _assigned_by(function):
    return {each.argval for each in dis.get_instructions(function) if each.opname == "STORE_ATTR"}


def _written(name, value):
    if inspect.isclass(value) and (issubclass(value, Exception) or value in _NOT_CONSTRUCTED):
        return name
    if not (inspect.isfunction(value) or inspect.isclass(value)):
        return name
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(value).parameters.values()
        if each.name != "self"
    ]
    written = str(inspect.Signature(parameters)).replace("'", '"').replace("<factory>", "{}")
    return f"{'async ' * inspect.iscoroutinefunction(value)}{name}{written}"


def settings():
    """By table of `pyproject.toml`: its keys."""
    return {
        "[tool.playhead]": sorted(each.name for each in dataclasses.fields(Settings)),
        "[tool.playhead.gate]": sorted(each.name for each in dataclasses.fields(GateRules)),
        "[tool.playhead.recordings.NAME]": sorted(kept_recordings._KNOWN),
    }


def _commands(command, path):
    yield path, [_parameter(each) for each in _in_order(command.params)]
    for name, below in sorted(getattr(command, "commands", {}).items()):
        yield from _commands(below, f"{path} {name}")


def _in_order(parameters):
    arguments = [each for each in parameters if each.param_type_name == "argument"]
    options = [each for each in parameters if each.param_type_name == "option"]
    return arguments + sorted(options, key=lambda each: max(each.opts, key=len))


def _parameter(each):
    if each.param_type_name == "argument":
        word = "ARGUMENTS" if each.nargs == -1 else "ARGUMENT"
        words = [word if each.required else f"[{word}]"]
    else:
        words = [", ".join([*sorted(each.opts), *each.secondary_opts])]
        choices = type(each.default) if isinstance(each.default, enum.StrEnum) else ["VALUE"]
        words += [] if each.is_flag else ["|".join(choices)]
        words += ["(repeatable)"] * each.multiple + ["(required)"] * each.required
    default = getattr(each.default, "value", each.default)
    if type(default) in (str, int, float):
        words.append(f"(default {json.dumps(default)})")
    return " ".join(words)


def pytest_names():
    options = []

    class Parser:
        def getgroup(self, *_):
            return self

        def addoption(self, flag, choices=(), **_):
            options.append(f"{flag}={'|'.join(choices)}" if choices else flag)

    plugin.pytest_addoption(Parser())
    return sorted([*options, f"@pytest.mark.{users.MARKER}", users.FIXTURE])


def _entry_points():
    project = tomllib.loads(PROJECT.read_text())["project"]
    offered = {"console_scripts": project["scripts"], **project["entry-points"]}
    return [
        *(f"{group}: {name}" for group, names in sorted(offered.items()) for name in names),
        f"{hook_table.ENTRY_POINTS}: read from other packages",
    ]


def listing():
    constants = sorted(item for item in vars(playhead_semconv).items() if item[0].isupper())
    sections = {
        **python_names(),
        **settings(),
        "disable": sorted({each.switch for each in hook_table.BUILT_IN} - {"guard"}),
        "faults": sorted(each.name for each in FAULTS),
        **dict(_commands(typer.main.get_command(cli.build()), "$ playhead")),
        "pytest": pytest_names(),
        "entry points": _entry_points(),
        "playhead_semconv": [f"{name} = {value}" for name, value in constants],
    }
    return "\n".join(
        "".join([f"{title}\n", *(f"    {line}\n" for line in lines)])
        for title, lines in sections.items()
    )


if __name__ == "__main__":
    LISTING.write_text(listing())
