"""Every hook: its switch, the module that it waits for, and what puts it in."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

ENTRY_POINTS = "playhead.integrations"


class Hook(NamedTuple):
    switch: str
    """Its name in the `disable` setting."""
    module: str
    installer: str
    """A function that takes `Patches` and the module, as `module:name`. Ours begin with a dot."""
    replay_only: bool = False
    guards: bool = False
    """A replay needs it to stay isolated, so there it is put in even if it is disabled."""
    stubs: bool = False
    """It stubs code that is not HTTP, so without it the guard would not keep a replay offline."""


def _framework(switch: str, module: str) -> Hook:
    return Hook(switch, module, f".integrations.{switch}:install", stubs=True)


FRAMEWORKS = (
    _framework("langchain", "langchain_core"),
    _framework("langgraph", "langgraph.pregel"),
    _framework("openai_agents", "agents"),
    _framework("pydantic_ai", "pydantic_ai"),
    _framework("llama_index", "llama_index.core"),
    _framework("smolagents", "smolagents"),
    _framework("crewai", "crewai"),
    _framework("mcp", "mcp"),
)

# The modules that have a row in `integrations/drivers/table.py`.
DRIVERS = (
    "psycopg",
    "psycopg_pool",
    "psycopg2",
    "MySQLdb._mysql",
    "pyodbc",
    "pymssql",
    "oracledb",
    "cx_Oracle",
    "confluent_kafka",
    "zmq",
    "pycurl",
    "curl_cffi",
    "primp",
    "duckdb",
    "lancedb._lancedb",
    "polars",
    "pyarrow",
    "pyarrow.csv",
    "pyarrow.dataset",
    "pyarrow.feather",
    "pyarrow.fs",
    "pyarrow.orc",
    "pyarrow.parquet",
)

BUILT_IN = (
    Hook("httpx", "httpx", ".integrations.httpx:install"),
    Hook("httpx2", "httpx2", ".integrations.httpx:install"),
    Hook("urllib3", "urllib3.connectionpool", ".integrations.urllib3:install"),
    Hook("botocore", "botocore.httpsession", ".integrations.botocore:install"),
    Hook("aiohttp", "aiohttp", ".integrations.aiohttp:install"),
    Hook("http.client", "http.client", ".integrations.http_client:install"),
    Hook("aiohttp", "aiohttp.test_utils", ".integrations.aiohttp_test_server:install"),
    Hook("clock", "time", ".boundary.entropy.clock:install"),
    Hook("clock", "asyncio", ".boundary.entropy.clock:install_for_asyncio"),
    Hook("clock", "uvloop", ".boundary.entropy.clock:install_for_uvloop"),
    Hook("datetime", "datetime", ".boundary.entropy.dates:install"),
    Hook("uuid", "uuid", ".boundary.entropy.uuids:install"),
    Hook("uuid", "litellm.types.utils", ".integrations.litellm:install_for_ids"),
    Hook("random", "random", ".boundary.entropy.randomness:install"),
    Hook("numpy", "numpy.random", ".boundary.entropy.numpy_random:install"),
    Hook("input", "builtins", ".boundary.entropy.keyboard:install"),
    Hook("input", "getpass", ".boundary.entropy.keyboard:install_for_getpass"),
    Hook("threads", "threading", ".boundary.threads:install_for_threads"),
    Hook("threads", "concurrent.futures.thread", ".boundary.threads:install_for_executors"),
    Hook("threads", "concurrent.futures", ".boundary.futures:install"),
    Hook("threads", "multiprocessing.pool", ".boundary.threads:install_for_pools"),
    Hook("threads", "queue", ".boundary.queues:install"),
    Hook("threads", "anyio._backends._asyncio", ".boundary.threads:install_for_anyio"),
    Hook("threads", "anyio.from_thread", ".integrations.anyio_portal:install"),
    Hook("tasks", "asyncio", ".boundary.tasks:install_for_asyncio"),
    Hook("tasks", "uvloop", ".boundary.tasks:install_for_uvloop"),
    Hook("timers", "time", ".boundary.timers:install_for_sleep"),
    Hook("timers", "threading", ".boundary.timers:install_for_conditions"),
    Hook("timers", "threading", ".boundary.timers:install_for_joins"),
    Hook("timers", "asyncio", ".boundary.timers:install_for_asyncio"),
    Hook("timers", "uvloop", ".boundary.timers:install_for_uvloop"),
    Hook("timers", "queue", ".boundary.timers:install_skew", replay_only=True),
    Hook("files", "tempfile", ".boundary.files:install_for_tempfile", guards=True),
    Hook("files", "os", ".boundary.files:install", guards=True),
    Hook("files", "sqlite3.dbapi2", ".boundary.files:install_for_sqlite", guards=True),
    Hook("environment", "os", ".boundary.variables:install"),
    Hook("environment", "pydantic_settings", ".boundary.variables:install_for_pydantic_settings"),
    Hook("programs", "subprocess", ".integrations.programs.hooks:install", guards=True),
    Hook("programs", "uvloop", ".integrations.programs.uvloop:install", guards=True),
    Hook("guard", "os", ".isolation.audit:install", replay_only=True),
    Hook("guard", "os", ".replay.fresh_values:install", replay_only=True),
    Hook("guard", "importlib._bootstrap_external", ".isolation.imports:install", replay_only=True),
    Hook("guard", "queue", ".replay.handed_over:install_for_queues", replay_only=True),
    Hook("guard", "asyncio", ".replay.handed_over:install_for_queues", replay_only=True),
    Hook("guard", "threading", ".replay.handed_over:install_for_conditions", replay_only=True),
    Hook("processes", "os", ".boundary.processes:install_for_forks"),
    Hook("processes", "multiprocessing.process", ".boundary.processes:install_for_processes"),
    Hook("processes", "multiprocessing.pool", ".boundary.processes:install_for_pools"),
    Hook("processes", "concurrent.futures.process", ".boundary.processes:install_for_executors"),
    Hook(
        "guard",
        "concurrent.futures.interpreter",
        ".replay.guard:install_for_interpreters",
        replay_only=True,
    ),
    Hook("guard", "socket", ".replay.guard:install", replay_only=True),
    Hook("guard", "socket", ".boundary.sockets:install"),
    Hook("guard", "ssl", ".boundary.sockets:install_for_ssl"),
    Hook("guard", "asyncio", ".boundary.sockets:install_for_asyncio"),
    Hook("guard", "uvloop", ".boundary.sockets:install_for_uvloop"),
    Hook(
        "guard",
        "litellm.rust_bridge.runtime",
        ".integrations.litellm:install_for_native_calls",
        replay_only=True,
    ),
    Hook("guard", "logging", ".boundary.crash_reports:install_for_logging", replay_only=True),
    Hook("tasks", "asyncio", ".boundary.crash_reports:install_for_asyncio", replay_only=True),
    Hook("tasks", "uvloop", ".boundary.crash_reports:install_for_uvloop", replay_only=True),
    Hook("guard", "socket", ".replay.raw_requests:install", replay_only=True),
    Hook("guard", "ssl", ".replay.raw_requests:install_for_ssl", replay_only=True),
    Hook("guard", "botocore.auth", ".replay.stand_ins:install_for_botocore", replay_only=True),
    Hook("guard", "grpc._channel", ".integrations.drivers.grpc:install"),
    Hook("guard", "grpc.aio._channel", ".integrations.drivers.grpc:install_for_asyncio"),
    *(Hook("guard", module, ".integrations.drivers.table:install") for module in DRIVERS),
    *FRAMEWORKS,
)


@cache
def all_hooks() -> tuple[Hook, ...]:
    """Other packages add theirs as entry points, each named after the module that it waits for."""
    from importlib import metadata

    added = metadata.entry_points(group=ENTRY_POINTS)
    return (*BUILT_IN, *(Hook(each.name, each.name, each.value, stubs=True) for each in added))


def switches() -> tuple[str, ...]:
    # The guard is lifted by `allow_hosts=`, in the replay that asks, and never by a setting.
    return tuple(dict.fromkeys(hook.switch for hook in all_hooks() if hook.switch != "guard"))
