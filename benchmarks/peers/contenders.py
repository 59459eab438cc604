"""Each tool, set up as its own manual says, and in its cheapest form where there is a choice."""

import json
import logging
import os
import subprocess
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from benchmarks.airline import REPOSITORY, Agent, Function

RELEASE = "4bc369f"


class Bare:
    """The agent with nothing that records it. A tool keeps its files in `folder`."""

    def __init__(self, url: str, folder: Path) -> None:
        self.folder = folder
        self.install()
        self.agent = Agent(url, self.as_tool)

    def install(self) -> None:
        pass

    def as_tool(self, name: str, function: Function) -> Function:
        return function

    def record(self, number: int, name: str) -> None:
        self.agent.converse(number)

    def flush(self) -> None:
        pass

    def replay(self, number: int, name: str) -> None:
        raise NotImplementedError

    def model_calls_stored(self) -> int | None:
        """For a tool that cannot show by a replay that it kept them."""
        return None

    def bytes_stored(self) -> int:
        return sum(file.stat().st_size for file in self.folder.rglob("*") if file.is_file())


class Playhead(Bare):
    def install(self) -> None:
        import playhead

        os.environ["XDG_CONFIG_HOME"] = str(self.folder.with_name("config"))
        os.environ["PLAYHEAD_LOG"] = str(self.folder)
        playhead.init()
        self._playhead, self._ids = playhead, {}

    def as_tool(self, name: str, function: Function) -> Function:
        return self._playhead.tool(name=name)(function)

    def record(self, number: int, name: str) -> None:
        with self._playhead.run("airline") as run:
            self.agent.converse(number)
        self._ids[name] = run.id

    def flush(self) -> None:
        if not self._playhead.flush():
            raise AssertionError("The log lost something.")

    def replay(self, number: int, name: str) -> None:
        with self._playhead.replay(self._ids[name]) as replay:
            self.agent.converse(number)
        if replay.result.digest is None or replay.result.digest != replay.recording.digest:
            raise AssertionError(f"Run {number} did not replay to its digest.")


class Release(Playhead):
    """Playhead as it was at an earlier commit, taken from git's history."""

    def install(self) -> None:
        packages, source = ("sdk", "exporter", "semconv"), self.folder.with_name("source")
        source.mkdir(parents=True)
        archive = subprocess.check_output(["git", "archive", RELEASE, *packages], cwd=REPOSITORY)
        subprocess.run(["tar", "-x"], input=archive, cwd=source, check=True)
        sys.path[:0] = (str(source / each) for each in packages)
        super().install()
        if not Path(self._playhead.__file__).is_relative_to(source):
            raise AssertionError("This process had imported today's Playhead.")


class OpenInference(Bare):
    """Batches of spans go to a file as lines of compact JSON, with no fsync."""

    def install(self) -> None:
        from openinference.instrumentation import OITracer, TraceConfig
        from openinference.instrumentation.openai import OpenAIInstrumentor
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

        # It warns of each attribute past the default limit, which long conversations reach.
        logging.getLogger("opentelemetry").setLevel(logging.ERROR)
        self.folder.mkdir()
        self._file = self.folder / "spans.jsonl"
        exporter = ConsoleSpanExporter(
            out=self._file.open("w"), formatter=lambda span: span.to_json(indent=None) + "\n"
        )
        self._provider = TracerProvider()
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        OpenAIInstrumentor().instrument(tracer_provider=self._provider)
        self._tracer = OITracer(self._provider.get_tracer("airline"), TraceConfig())

    def as_tool(self, name: str, function: Function) -> Function:
        return self._tracer.tool(name=name)(function)

    def record(self, number: int, name: str) -> None:
        with self._tracer.start_as_current_span("airline", openinference_span_kind="agent"):
            self.agent.converse(number)

    def flush(self) -> None:
        self._provider.force_flush()

    def model_calls_stored(self) -> int:
        with self._file.open() as lines:
            return sum(json.loads(line)["name"] == "ChatCompletion" for line in lines)


class Rewind(Bare):
    """It takes calls above the client, so its replay leaves out the client's own work."""

    def install(self) -> None:
        import rewind

        self.folder.mkdir()
        rewind.patch_openai()
        self._rewind = rewind

    def as_tool(self, name: str, function: Function) -> Function:
        return self._rewind.tool(name=name)(function)

    def record(self, number: int, name: str) -> None:
        with self._rewind.record(self.folder / f"{name}.rewind"):
            self.agent.converse(number)

    def replay(self, number: int, name: str) -> None:
        with self._rewind.replay(self.folder / f"{name}.rewind"):
            self.agent.converse(number)


class _Cassettes(Bare):
    """These know HTTP alone, so tools are neither recorded nor stubbed."""

    def cassette(self, file: str, record_mode: str) -> AbstractContextManager[Any]:
        raise NotImplementedError

    def record(self, number: int, name: str) -> None:
        with self.cassette(f"{self.folder / name}.yaml", "all"):
            self.agent.converse(number)

    def replay(self, number: int, name: str) -> None:
        with self.cassette(f"{self.folder / name}.yaml", "none"):
            self.agent.converse(number)


class Cassetter(_Cassettes):
    def cassette(self, file: str, record_mode: str) -> AbstractContextManager[Any]:
        import cassetter

        match_on = ["method", "uri", "json_body"]
        return cassetter.use_cassette(file, record_mode=record_mode, match_on=match_on)


class Vcr(_Cassettes):
    def cassette(self, file: str, record_mode: str) -> AbstractContextManager[Any]:
        import vcr

        return vcr.use_cassette(file, record_mode=record_mode, match_on=["method", "uri", "body"])


CONTENDERS: dict[str, type[Bare]] = {
    "bare": Bare,
    "playhead": Playhead,
    RELEASE: Release,
    "openinference-instrumentation-openai": OpenInference,
    "agent-rewind": Rewind,
    "cassetter": Cassetter,
    "vcrpy": Vcr,
}
"""By the name of the distribution."""
