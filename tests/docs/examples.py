"""Ties a test to blocks of the manual, and runs them as they are written."""

import functools
import inspect
from pathlib import Path

from tests.docs import pages
from tests.docs.shell import Shell
from tests.support.programs import complaints, python


class Example:
    """A fenced block of the manual, and the ways to run it."""

    def __init__(self, block):
        self.block, self.tried = block, False

    def _take(self):
        self.tried = True
        return self.block.text

    def save(self, path, before=""):
        """Write the block to a file, after the text `before`."""
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(before + self._take())
        return path

    def run_alone(self):
        """Run the block as a whole program, and return what it printed."""
        done = python(self.save("example.py"))
        assert (done.returncode, complaints(done)) == (0, "")
        return done.stdout

    def run_with(self, **names):
        """Run the block with names that the page assumes, and return its variables."""
        source = "\n" * self.block.line + self._take()  # So a traceback has the page's lines.
        exec(compile(source, self.block.page, "exec"), names)
        return names

    def run_in_shell(self, meaning=None, **options):
        """Run the block's commands. `meaning` replaces the page's ids, paths and ports."""
        text = self._take()
        for written, meant in (meaning or {}).items():
            assert written in text, f"{self.block} no longer says {written!r}."
            text = text.replace(written, str(meant))
        return Shell(**options).run(text)


def examples(page, **words):
    """Pass a test, under each keyword, the block of `page` that holds those words."""

    def decorate(test):
        @functools.wraps(test)
        def with_examples(**fixtures):
            given = {name: Example(pages.block(page, each)) for name, each in words.items()}
            test(**given, **fixtures)
            assert [name for name, each in given.items() if not each.tried] == []

        parameters = inspect.signature(test).parameters.values()
        fixtures = [each for each in parameters if each.name not in words]
        with_examples.__signature__ = inspect.Signature(fixtures)
        with_examples.examples = [(page, each) for each in words.values()]
        return with_examples

    return decorate
