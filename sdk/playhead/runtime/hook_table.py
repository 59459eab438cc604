"""The table of hooks: which library each patches, its installer, and the name that disables it."""

from functools import cache
from typing import NamedTuple

ENTRY_POINTS = "playhead.integrations"
_LIBPQ = ".integrations.databases.postgres.libpq"
_STORES = ".integrations.caches.stores"


class Hook(NamedTuple):
    """A patch on one library, which is installed when `module` is imported."""

    switch: str
    """The hook's name in the `disable` setting. Several hooks may share one."""
    module: str
    installer: str
    """The `module:name` of `install(patches, library)`. A leading dot means inside Playhead."""
    replay_only: bool = False
    guards: bool = False
    """Whether a replay needs this hook for isolation, and so installs it even if disabled."""
    stubs: bool = False
    """Whether this hook stubs calls other than HTTP, which the network guard would not stop."""
    per_request_only: bool = False


def _replay_guard(module: str, installer: str) -> Hook:
    """Return a hook that isolates a replay. Only a replay installs it, and nothing disables it."""
    return Hook("guard", module, installer, replay_only=True)


def _for_services(switch: str, module: str, installer: str) -> Hook:
    """Return a hook that only `per_request` installs, or the replay of a request or job."""
    return Hook(switch, module, installer, per_request_only=True)


def _framework(switch: str, module: str) -> Hook:
    return Hook(switch, module, f".integrations.{switch}:install", stubs=True)


def _libpq(switch: str, module: str, hooks: str) -> tuple[Hook, Hook]:
    hook = Hook(switch, module, f"{_LIBPQ}.{hooks}:install")
    return hook, hook._replace(installer=f"{hook.installer}_for_replay", replay_only=True)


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
RECORDED_DRIVERS = ("psycopg", "psycopg_pool", "psycopg2")
DRIVERS = (
    *("MySQLdb._mysql", "pyodbc", "pymssql"),
    *("oracledb", "cx_Oracle", "confluent_kafka", "zmq", "pycurl", "curl_cffi", "primp"),
    *("duckdb", "lancedb._lancedb", "polars", "pyarrow", "pyarrow.csv", "pyarrow.dataset"),
    *("pyarrow.feather", "pyarrow.fs", "pyarrow.orc", "pyarrow.parquet"),
)

# The modules that have a row in `integrations/servers/frameworks.py`.
SERVERS = (
    *("fastapi.applications", "starlette.applications", "flask.app"),
    *("django.core.handlers.asgi", "django.core.handlers.wsgi"),
)

# The modules that have a row in the two tables of `integrations/sign_in.py`.
_CHECKS = (
    *("jwt.algorithms", "jose.jws", "django.contrib.auth.hashers", "werkzeug.security"),
    *("bcrypt", "passlib.context", "pwdlib"),
)
_TOKENS = ("secrets", "django.utils.crypto", "django.middleware.csrf")

BUILT_IN = (
    Hook("httpx", "httpx", ".integrations.http.httpx:install"),
    Hook("httpx2", "httpx2", ".integrations.http.httpx:install"),
    Hook("urllib3", "urllib3.connectionpool", ".integrations.http.urllib3:install"),
    Hook("botocore", "botocore.httpsession", ".integrations.http.botocore:install"),
    Hook("aiohttp", "aiohttp", ".integrations.http.aiohttp:install"),
    Hook("http.client", "http.client", ".integrations.http.http_client:install"),
    Hook("aiohttp", "aiohttp.test_utils", ".integrations.http.aiohttp_test_server:install"),
    Hook("asyncpg", "asyncpg", ".integrations.databases.postgres.asyncpg.hooks:install"),
    Hook(
        "asyncpg",
        "sqlalchemy.dialects.postgresql.asyncpg",
        ".integrations.databases.postgres.asyncpg.sqlalchemy:install",
    ),
    Hook("clock", "time", ".boundary.entropy.clock:install"),
    Hook("clock", "asyncio", ".boundary.entropy.loop_time:install_for_asyncio"),
    Hook("clock", "uvloop", ".boundary.entropy.loop_time:install_for_uvloop"),
    Hook("datetime", "datetime", ".boundary.entropy.dates:install"),
    Hook("uuid", "uuid", ".boundary.entropy.uuids:install"),
    Hook("uuid", "litellm.types.utils", ".integrations.litellm:install_for_ids"),
    Hook("random", "random", ".boundary.entropy.randomness:install"),
    Hook("numpy", "numpy.random", ".boundary.entropy.numpy_random:install"),
    Hook("input", "builtins", ".boundary.entropy.keyboard:install"),
    Hook("input", "getpass", ".boundary.entropy.keyboard:install_for_getpass"),
    Hook("threads", "threading", ".boundary.concurrency.threads:install_for_threads"),
    Hook(
        "threads",
        "concurrent.futures.thread",
        ".boundary.concurrency.threads:install_for_executors",
    ),
    Hook("threads", "concurrent.futures", ".boundary.concurrency.futures:install"),
    Hook("threads", "multiprocessing.pool", ".boundary.concurrency.threads:install_for_pools"),
    Hook("threads", "queue", ".boundary.concurrency.queues:install"),
    Hook("threads", "anyio._backends._asyncio", ".boundary.concurrency.threads:install_for_anyio"),
    Hook("threads", "anyio.from_thread", ".integrations.http.anyio_portal:install"),
    Hook("tasks", "asyncio", ".boundary.concurrency.tasks:install_for_asyncio"),
    Hook("tasks", "uvloop", ".boundary.concurrency.tasks:install_for_uvloop"),
    Hook("timers", "time", ".boundary.concurrency.timers:install_for_sleep"),
    Hook("timers", "threading", ".boundary.concurrency.timers:install_for_conditions"),
    Hook("timers", "threading", ".boundary.concurrency.timers:install_for_joins"),
    Hook("timers", "asyncio", ".boundary.concurrency.timers:install_for_asyncio"),
    Hook("timers", "uvloop", ".boundary.concurrency.timers:install_for_uvloop"),
    Hook("timers", "queue", ".boundary.concurrency.timers:install_skew", replay_only=True),
    Hook("files", "tempfile", ".boundary.system.files:install_for_tempfile", guards=True),
    Hook("files", "os", ".boundary.system.files:install", guards=True),
    Hook("files", "sqlite3.dbapi2", ".boundary.system.files:install_for_sqlite", guards=True),
    Hook(
        "files",
        "django.core.files.storage.base",
        ".boundary.system.files:install_for_django_storage",
    ),
    Hook("pymysql", "pymysql", ".integrations.databases.mysql.hooks:install"),
    Hook("sqlite", "sqlite3", ".integrations.databases.sqlite.hooks:install"),
    Hook("sqlite", "aiosqlite.core", ".integrations.databases.sqlite.aiosqlite:install"),
    Hook("environment", "os", ".boundary.system.variables:install"),
    Hook(
        "environment",
        "pydantic_settings",
        ".boundary.system.variables:install_for_pydantic_settings",
    ),
    Hook("sign_in", "hmac", ".integrations.sign_in:install_for_hmac"),
    Hook("sign_in", "argon2", ".integrations.sign_in:install_for_argon2"),
    *(Hook("sign_in", module, ".integrations.sign_in:install_for_checks") for module in _CHECKS),
    *(Hook("sign_in", module, ".integrations.sign_in:install_for_tokens") for module in _TOKENS),
    Hook("programs", "subprocess", ".integrations.programs.hooks:install", guards=True),
    Hook("programs", "uvloop", ".integrations.programs.uvloop:install", guards=True),
    _replay_guard("os", ".isolation.audit:install"),
    _replay_guard("os", ".replayer.matching.generated_ids:install"),
    _replay_guard("importlib._bootstrap_external", ".isolation.imports:install"),
    _replay_guard("queue", ".replayer.handoffs:install_for_queues"),
    _replay_guard("asyncio", ".replayer.handoffs:install_for_queues"),
    _replay_guard("threading", ".replayer.handoffs:install_for_conditions"),
    Hook("processes", "os", ".boundary.concurrency.processes:install_for_forks"),
    Hook(
        "processes",
        "multiprocessing.process",
        ".boundary.concurrency.processes:install_for_processes",
    ),
    Hook("processes", "multiprocessing.pool", ".boundary.concurrency.processes:install_for_pools"),
    Hook(
        "processes",
        "concurrent.futures.process",
        ".boundary.concurrency.processes:install_for_executors",
    ),
    _replay_guard(
        "concurrent.futures.interpreter", ".replayer.network.guard:install_for_interpreters"
    ),
    _replay_guard("socket", ".replayer.network.guard:install"),
    Hook("guard", "socket", ".boundary.system.sockets:install"),
    Hook("guard", "pydevd", ".boundary.system.debuggers:install"),
    Hook("guard", "ssl", ".boundary.system.sockets:install_for_ssl"),
    Hook("guard", "asyncio", ".boundary.system.sockets:install_for_asyncio"),
    Hook("guard", "uvloop", ".boundary.system.sockets:install_for_uvloop"),
    _replay_guard("litellm.rust_bridge.runtime", ".integrations.litellm:install_for_native_calls"),
    _replay_guard("logging", ".boundary.system.crash_reports:install_for_logging"),
    Hook(
        "tasks", "asyncio", ".boundary.system.crash_reports:install_for_asyncio", replay_only=True
    ),
    Hook("tasks", "uvloop", ".boundary.system.crash_reports:install_for_uvloop", replay_only=True),
    _replay_guard("socket", ".replayer.network.guard:install_for_requests"),
    _replay_guard("ssl", ".replayer.network.guard:install_for_ssl"),
    _replay_guard("botocore.auth", ".replayer.network.fake_secrets:install_for_botocore"),
    Hook("guard", "grpc._channel", ".integrations.drivers.grpc:install"),
    Hook("guard", "grpc.aio._channel", ".integrations.drivers.grpc:install_for_asyncio"),
    *(Hook("guard", module, ".integrations.drivers.table:install") for module in DRIVERS),
    *_libpq("psycopg", "psycopg", "psycopg_hooks"),
    *_libpq("psycopg", "psycopg_pool", "psycopg_pools"),
    *_libpq("psycopg2", "psycopg2", "psycopg2_hooks"),
    Hook("psycopg2", "psycopg2.pool", f"{_LIBPQ}.psycopg2_connections:install_for_pools"),
    *(_replay_guard(each, ".integrations.drivers.table:install") for each in RECORDED_DRIVERS),
    Hook("redis", "redis", ".integrations.databases.redis.hooks:install"),
    Hook("redis", "redis.asyncio", ".integrations.databases.redis.hooks:install_for_asyncio"),
    *(Hook("servers", module, ".integrations.servers.frameworks:install") for module in SERVERS),
    Hook("rq", "rq", ".integrations.jobs.rq_client:install"),
    Hook("celery", "celery", ".integrations.jobs.celery_client:install"),
    Hook("rq", "rq", ".integrations.jobs.rq_worker:install"),
    Hook("celery", "celery", ".integrations.jobs.celery_worker:install"),
    _for_services(
        "servers",
        "django.core.handlers.base",
        ".integrations.servers.frameworks:install_for_django_routes",
    ),
    _for_services("servers", "queue", ".integrations.servers.queues:install_for_threads"),
    _for_services("servers", "asyncio", ".integrations.servers.queues:install_for_asyncio"),
    _for_services("environment", "os", ".boundary.system.variables:install_for_services"),
    _for_services("caches", "functools", ".integrations.caches.functions:install"),
    _for_services("caches", "cachetools", f"{_STORES}:install_for_cachetools"),
    _for_services("caches", "async_lru", f"{_STORES}:install_for_async_lru"),
    _for_services("caches", "django.core.cache.backends.locmem", f"{_STORES}:install_for_django"),
    Hook("sqlalchemy", "sqlalchemy", ".integrations.databases.orm.sqlalchemy_engine:install"),
    Hook("django_orm", "django", ".integrations.databases.orm.django_connections:install"),
    *FRAMEWORKS,
)


@cache
def all_hooks() -> tuple[Hook, ...]:
    """Return the built-in hooks, and those registered as `playhead.integrations` entry points."""
    from importlib import metadata

    added = metadata.entry_points(group=ENTRY_POINTS)
    return (*BUILT_IN, *(Hook(each.name, each.name, each.value, stubs=True) for each in added))


def switches() -> tuple[str, ...]:
    # No setting disables the network guard. Only a replay's `allow_hosts=` opens it.
    return tuple(dict.fromkeys(hook.switch for hook in all_hooks() if hook.switch != "guard"))
