"""Recording and replaying in fresh processes, with the hooks going in first or last."""

from pathlib import Path

from tests.support.programs import PYTHON, cli, cli_json, complaints, python, write

EARLY_REFERENCES = """
    import collections, dataclasses, functools, random as random_module, time as time_module
    from datetime import UTC, date, datetime
    from random import choice, gauss, random
    from time import monotonic, strftime, time
    from uuid import UUID, uuid4

    import attrs, numpy, playhead, pydantic
    from numpy.random import rand

    now, today, ask = datetime.now, date.today, input
    private, generator = random_module.Random(), numpy.random.default_rng()
    draw, normal = private.random, generator.normal
    CLOCKS = {"wall": time, "more": [monotonic, (time, 1)]}
    utc = functools.partial(datetime.now, UTC)
    fresh = collections.defaultdict(time)

    class Timed:
        clock = time
        static = staticmethod(time_module.time_ns)

        def __init__(self, clock=monotonic):
            self.own = clock

    timed = Timed()

    @functools.lru_cache
    def defaults(first=time, *, second=datetime.now):
        return first(), second()

    def closure(clock):
        return lambda: clock()

    closed = closure(time)

    @dataclasses.dataclass
    class Data:
        id: UUID = dataclasses.field(default_factory=uuid4)
        at: datetime = dataclasses.field(default_factory=datetime.now)
        seconds: float = dataclasses.field(default_factory=time)

    @attrs.define
    class Attrs:
        id: UUID = attrs.Factory(uuid4)
        at: datetime = attrs.field(factory=datetime.now)
        seconds: float = attrs.field(factory=time)

    class Model(pydantic.BaseModel):
        id: UUID = pydantic.Field(default_factory=uuid4)
        at: datetime = pydantic.Field(default_factory=datetime.now)
        aware: datetime = pydantic.Field(default_factory=functools.partial(datetime.now, UTC))
        seconds: float = pydantic.Field(default_factory=time)

    class Child(Model):
        pass

    class Outer(pydantic.BaseModel):
        inner: list[Model]
        other: Model | None = None

    @pydantic.dataclasses.dataclass
    class Checked:
        seconds: float = dataclasses.field(default_factory=time)

    @playhead.agent
    def agent():
        return {
            "imported": [time(), strftime("%c"), uuid4(), choice(range(10**9)), random(), gauss()],
            "aliases": [now(), today(), utc(), ask(), draw(), normal(), rand()],
            "generators": [private.randrange(10**9), generator.random()],
            "containers": [CLOCKS["wall"](), CLOCKS["more"][0](), CLOCKS["more"][1][0](), fresh[0]],
            "classes": [timed.clock(), timed.static(), timed.own(), Timed().own()],
            "functions": [defaults(), closed()],
            "records": [Data(), Attrs(), Checked()],
            "models": [Model(), Child(), Model.model_construct(), Outer(inner=[{}], other={})],
        }
"""

PROMPT = """
    import logging, random, sys, time, uuid
    from datetime import datetime
    import httpx, playhead

    def progress(step):
        pass

    @playhead.agent
    def agent(url):
        progress("asking")
        text = f"{datetime.now()} {time.time()} {uuid.uuid4()} {random.choice(range(10**9))}"
        body = {"model": "gpt-4o", "messages": [{"role": "user", "content": text}]}
        return text, httpx.post(f"{url}/v1/chat/completions", json=body, verify=False).status_code

    print(agent(sys.argv[1]))
"""


def succeeds(*arguments, **options):
    done = python(*arguments, **options)
    assert (done.returncode, complaints(done)) == (0, "")
    return done.stdout


def test_a_run_recorded_with_the_hooks_last_replays_with_them_first():
    write("app.py", EARLY_REFERENCES)
    script = write("main.py", "import app, playhead\nplayhead.init()\nprint(app.agent())")
    recorded = succeeds(script, stdin="yes\n")

    assert cli("replay", "last", "--", PYTHON, script).stdout == recorded


def test_a_run_recorded_with_the_hooks_first_replays_with_them_last():
    write("app.py", EARLY_REFERENCES)
    script = write("main.py", "import app\nprint(app.agent())")
    recorded = cli("record", "--per-agent", "--", PYTHON, script, stdin="yes\n").stdout
    test = """
        import app, playhead
        with playhead.replay("last") as replay:
            print(app.agent())
        assert replay.report.proven and not replay.report.notes, replay.report.notes
    """

    assert succeeds(write("test.py", test)) == recorded


def test_a_prompt_of_entropy_replays_even_after_a_log_line_reads_the_clock(server):
    script = Path(write("app.py", PROMPT))
    recorded = cli("record", "--", PYTHON, script, server.url).stdout
    server.stop()

    def replay():
        done = cli("replay", "last", "--save", "replay.json")
        assert cli_json("show", "replay.json")["digest"] == digest
        return done

    digest = cli_json("show", "last")["digest"]
    assert replay().stdout == recorded
    line = "logging.info('%s at %s, %s', step, time.time(), datetime.now())"
    script.write_text(script.read_text().replace("pass", line))
    done = replay()
    assert done.stdout == recorded
    assert "app.py:progress read time.time more often" in " ".join(done.stderr.split())


def test_an_installed_agent_package_is_the_application_and_its_neighbours_are_not():
    stamp = "from time import time\ndef stamp():\n    return time()"
    write("site-packages/neighbour.py", stamp)
    write("site-packages/shop/stamps.py", stamp)
    agent = """
        import neighbour, playhead
        from shop.stamps import stamp

        def work():
            with playhead.run("work"):
                print(stamp(), neighbour.stamp())
    """
    write("site-packages/shop/__init__.py", agent)
    script = write("main.py", "import playhead, shop\nplayhead.init()\nshop.work()")
    env = {"PYTHONPATH": str(Path("site-packages").resolve())}

    own, others = succeeds(script, env=env).split()
    again = cli("replay", "last", "--", PYTHON, script, env=env).stdout.split()

    assert again[0] == own
    assert again[1] != others


def test_looking_for_references_runs_no_code_of_the_applications_and_keeps_no_object_alive():
    program = """
        import time, weakref, playhead

        class Timed:
            __slots__ = ("clock", "add", "__weakref__")

            def __init__(self):
                self.clock, self.add = time.time, [].append

        timed = Timed()

        def touched(*args):
            print("touched", flush=True)

        class Meta(type):
            __getattribute__ = __eq__ = __hash__ = touched

        class Lazy:
            __getattribute__ = __eq__ = __hash__ = __len__ = touched
            __dict__ = __class__ = property(touched)

        class Odd(metaclass=Meta):
            pass

        lazy, odd, loop = Lazy(), Odd(), []
        loop += [loop, (lazy, Odd)]
        playhead.init()
        assert timed.clock is time.time
        timed = weakref.ref(timed)
        assert timed() is None
    """

    assert succeeds(write("app.py", program)) == ""
