"""Shipping from commands and child processes, at exit, and through a real collector."""

import socket
import subprocess
import sysconfig
import time
from importlib import resources

import pytest

import playhead
import playhead_semconv as semconv
from playhead_exporter import otlp
from tests.recorder.sinks.receivers import HttpReceiver, dead_end
from tests.support.libraries import needs
from tests.support.programs import PYTHON, cli, python, write


def test_a_commands_root_is_sent_as_its_program_asked():
    backend = HttpReceiver()
    program = f"""
        import os, sys, playhead
        os.environ.update({backend.environment}, OTEL_SERVICE_NAME="late")
        playhead.init(export_content=True)
        playhead.tool(lambda: 1, name="one")()
        sys.exit(3)
    """
    cli("record", "--", PYTHON, write("app.py", program), status=3)
    backend.stop()

    assert backend.names == ["execute_tool one", "invoke_agent app.py"]
    assert {span.resource["service.name"] for span in backend.spans} == {"late"}
    otlp.write_spans(backend.spans, "arrived.json", "otlp-json")
    arrived = playhead.load("arrived.json")
    assert (arrived.output, arrived.digest) == (3, playhead.load("last").digest)


def test_a_killed_commands_open_nodes_are_sent_without_its_command_line(backend):
    program = """
        import os, playhead

        @playhead.tool
        def crash():
            playhead.flush()
            os.kill(os.getpid(), 9)

        playhead.tool(lambda: 1, name="one")()
        crash()
    """
    cli("record", "--", PYTHON, write("app.py", program), "PRIVATE", status=137)
    assert backend.names == ["execute_tool crash", "execute_tool one", "invoke_agent app.py"]
    assert backend.named("execute_tool crash").attributes[semconv.NODE_STATE] == "open"
    assert b"PRIVATE" not in b"".join(backend.bodies)


@pytest.mark.parametrize("backend", ["grpc"], indirect=True)
def test_every_kind_of_child_sends_its_own_spans_once(backend):
    program = """
        import multiprocessing, os, sys, threading, playhead

        def call(name):
            playhead.tool(lambda: 1, name=name)()

        if __name__ == "__main__":
            assert not [m for m in sys.modules if m.startswith(("grpc", "opentelemetry.exporter"))]
            playhead.init()
            call("sent")
            playhead.flush()
            with playhead.run("parent"):
                call("queued")
                if (pid := os.fork()) == 0:
                    call("forked")
                    os._exit(0)
                os.waitpid(pid, 0)
                with multiprocessing.get_context("fork").Pool(1) as pool:
                    pool.map(call, ["pooled"])
                child = multiprocessing.get_context("spawn").Process(target=call, args=["spawned"])
                child.start()
                child.join()
            began = threading.Event()
            never = threading.Event()
            stuck = playhead.tool(lambda: (began.set(), never.wait()), name="unfinished")
            threading.Thread(target=stuck, daemon=True).start()
            began.wait()
    """
    done = python("-Wignore::DeprecationWarning", write("app.py", program))
    assert (done.returncode, done.stderr) == (0, "")
    tools = ["forked", "pooled", "queued", "sent", "spawned", "unfinished"]
    assert backend.names == [*(f"execute_tool {name}" for name in tools), "invoke_agent parent"]


@pytest.mark.parametrize(("protocol", "listening"), [("grpc", False), ("http/protobuf", True)])
def test_with_the_backend_down_the_program_ends_and_the_log_is_whole(protocol, listening):
    program = """
        import playhead
        playhead.init()
        with playhead.run("work"):
            playhead.tool(lambda: 1, name="one")()
    """
    with dead_end(listening=listening) as end:
        variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{end.getsockname()[1]}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_EXPORTER_OTLP_TIMEOUT": "600000",
        }
        done = python(write("app.py", program), env=variables, timeout=60)
    assert done.returncode == 0
    assert "2 spans did not reach http://127.0.0.1" in done.stderr
    assert playhead.load("last").status == "ok"


def test_the_global_provider_may_be_set_after_init():
    program = """
        import playhead
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export

        playhead.init()
        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(export.BatchSpanProcessor(export.ConsoleSpanExporter()))
        playhead.tool(lambda: 1, name="one")()
    """
    done = python(write("app.py", program), env={"PLAYHEAD_TRACER_PROVIDER": "global"})
    assert (done.stdout.count('"execute_tool one"'), done.stderr) == (1, "")


@pytest.fixture
def rotel():
    """Rotel on loopback: its ports by protocol, and the receiver that it exports to."""
    behind = HttpReceiver()
    with dead_end(listening=False) as one, dead_end(listening=False) as two:
        ports = {"grpc": one.getsockname()[1], "http/protobuf": two.getsockname()[1]}
    options = {
        "otlp-grpc-endpoint": f"127.0.0.1:{ports['grpc']}",
        "otlp-http-endpoint": f"127.0.0.1:{ports['http/protobuf']}",
        "otlp-exporter-endpoint": behind.url,
        "otlp-exporter-protocol": "http",
        "batch-timeout": "20ms",
    }
    command = [resources.files("rotel") / "rotel-agent", "start"]
    command += [f"--{name}={value}" for name, value in options.items()]
    # It is linked against libpython, which need not be where the system looks.
    process = subprocess.Popen(command, env={"LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR")})
    try:
        until(lambda: process.poll() is not None or all(map(is_listening, ports.values())))
        assert process.poll() is None
        yield ports, behind
    finally:
        process.kill()
        process.wait()
        behind.stop()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def until(holds):
    for _ in range(3000):
        if holds():
            return
        time.sleep(0.01)
    pytest.fail("Rotel did not get there.")


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
@needs("rotel")
def test_a_run_that_went_through_rotel_replays_to_its_digest(rotel, server, monkeypatch, protocol):
    import openai

    @playhead.agent
    def ask(question):
        with openai.OpenAI(base_url=server.url, api_key="key") as client:
            messages = [{"role": "user", "content": question}]
            reply = client.chat.completions.create(model="m", messages=messages)
        playhead.note("asked at", time.time())
        return playhead.tool(lambda text: text.upper(), name="shout")(
            reply.choices[0].message.content
        )

    ports, behind = rotel
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{ports[protocol]}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    playhead.init(export_content=True)
    ask("Hi")
    playhead.flush()
    server.stop()
    until(lambda: len(behind.spans) == 3)

    otlp.write_spans(behind.spans, "arrived.json", "otlp-json")
    with playhead.replay("arrived.json") as replay:
        assert ask("Hi") == "HELLO."
    assert replay.result.digest == playhead.load("last").digest is not None
