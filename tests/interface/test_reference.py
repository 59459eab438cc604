"""The pages on the API and the settings list all that there is, and nothing else."""

import ast
import inspect
import re

import playhead
from playhead.runtime.settings import Settings
from playhead_exporter.client.endpoint import endpoint_from
from tests.interface import surface
from tests.support.shared import REPOSITORY

VARIABLE = re.compile(r"(?:PLAYHEAD|OTEL)_[A-Z_]*[A-Z]")
READ_BY_OPENTELEMETRY = {"OTEL_RESOURCE_ATTRIBUTES", "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"}


def tables(page):
    """By each section's heading, the rows of its tables as lists of cells."""
    found = {}
    for section in (REPOSITORY / "docs/reference" / page).read_text().split("\n## ")[1:]:
        title, *lines = section.splitlines()
        rows = [re.split(r"(?<!\\)\|", line)[1:-1] for line in lines if line.startswith("| `")]
        found[title] = [[cell.strip().replace("\\|", "|") for cell in row] for row in rows]
    return found


def names_in(rows):
    return sorted(name for row in rows for name in re.findall(r"`([^`]+)`", row[0]))


def listed(page):
    """The names in the first column, under each heading that is itself a name."""
    return {title[1:-1]: names_in(rows) for title, rows in tables(page).items() if title[0] == "`"}


def variables_in_the_source():
    found = set()
    for file in [*REPOSITORY.glob("sdk/**/*.py"), *REPOSITORY.glob("exporter/**/*.py")]:
        if VARIABLE.search(text := file.read_text()):
            constants = (each for each in ast.walk(ast.parse(text)) if type(each) is ast.Constant)
            found |= {each.value for each in constants if VARIABLE.fullmatch(str(each.value))}
    return found


def variables_of_an_endpoint():
    asked = set()

    class Environment(dict):
        def get(self, name, default=None):
            asked.add(name.replace("OTLP_TRACES_", "OTLP_"))
            return super().get(name, default)

    assert endpoint_from(Environment(OTEL_EXPORTER_OTLP_ENDPOINT="127.0.0.1:1"))
    return asked


def test_the_api_page_has_each_public_name_with_its_signature():
    assert listed("api.md") == surface.python_names() | {"pytest": surface.pytest_names()}


def test_the_settings_page_has_each_key():
    assert listed("settings.md") == surface.settings()


def test_the_settings_page_gives_each_setting_its_variable_and_each_switch_its_default():
    for setting, variable, default, _ in tables("settings.md")["`[tool.playhead]`"]:
        name = setting.strip("`")
        assert variable == f"`PLAYHEAD_{name.upper()}`"
        if isinstance(value := getattr(Settings, name, None), bool):
            assert default == f"`{str(value).lower()}`"


def test_the_settings_page_has_each_other_variable_that_is_read():
    of_settings = {f"PLAYHEAD_{name.upper()}" for name in surface.settings()["[tool.playhead]"]}
    read = variables_in_the_source() | variables_of_an_endpoint() | READ_BY_OPENTELEMETRY
    named = names_in(tables("settings.md")["Other variables"])
    assert set(filter(VARIABLE.fullmatch, named)) == read - of_settings


def test_init_takes_and_explains_each_setting_but_the_faults():
    wanted = set(surface.settings()["[tool.playhead]"]) - {"fault_modules"}
    assert set(inspect.signature(playhead.init).parameters) == wanted
    assert set(re.findall(r"^ *- `(\w+)`:", playhead.init.__doc__, re.M)) == wanted
