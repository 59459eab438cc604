"""Finds the server that a network driver will reach, from its arguments or its connection."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping
from itertools import cycle
from typing import Any

from playhead.boundary.call_checks import CallArguments
from playhead.integrations.drivers.targets import Host, Target, cached, parse_server, url_targets

_POSTGRES_SOCKETS = "/var/run/postgresql" if sys.platform == "linux" else "/tmp"
_ZMQ_REPLYING = (4, 6)  # REP and ROUTER sockets only reply, so are not guarded.


def psycopg(conninfo: str, options: Mapping[str, Any]) -> Iterator[Target]:
    return libpq(sys.modules["psycopg.conninfo"].conninfo_to_dict(conninfo, **options))


def psycopg_pool(call: CallArguments) -> Iterator[Target]:
    options = call.self.kwargs or {}
    named = {name: options[name] for name in ("host", "hostaddr", "port") if name in options}
    return psycopg(call.self.conninfo, named)


def psycopg2(call: CallArguments) -> Iterator[Target]:
    return libpq(sys.modules["psycopg2.extensions"].parse_dsn(call.get(0, "dsn")))


def postgres_connection(call: CallArguments) -> list[Target]:
    return _connected_postgres(call.self)


def postgres_cursor(call: CallArguments) -> list[Target]:
    return _connected_postgres(call.self.connection)


def _connected_postgres(connection: Any) -> list[Target]:
    return [] if connection.closed else [_postgres(connection.info.host, connection.info.port)]


def libpq(options: Mapping[str, Any]) -> Iterator[Host]:
    """Yield the servers that these connection parameters name, with libpq's variables."""

    def setting(name: str) -> str:
        return str(options.get(name) or os.environ.get(f"PG{name.upper()}", ""))

    if setting("service") and not (options.get("host") and options.get("port")):
        raise LookupError("the address is in a service file")
    hosts = (setting("hostaddr") or setting("host")).split(",")
    for host, port in zip(hosts, cycle(setting("port").split(","))):
        yield _postgres(host or _POSTGRES_SOCKETS, int(port or 5432))


def _postgres(host: str, port: int) -> Host:
    return Host(f"{host}/.s.PGSQL.{port}") if host.startswith("/") else Host(host, port)


def mysql(call: CallArguments) -> list[Target]:
    host, path = call.get(1, "host") or "localhost", call.get(6, "unix_socket")
    if path and host == "localhost":
        return [Host(path)]
    return [Host(host, int(call.get(5, "port") or 3306))]


def mysql_connection(call: CallArguments) -> list[Target]:
    try:
        return cached(call.self)
    except KeyError:
        return [Host(call.self.get_host_info().split()[0].lower(), call.self.port)]


def odbc(call: CallArguments) -> list[Target]:
    # A value in braces may hold anything, such as a password that looks like another setting.
    pairs = re.findall(r"([^=;]+)=\s*(\{(?:[^}]|\}\})*\}|[^;]*)", call.get(0) or "")
    pairs += call.kwargs.items()
    given = {name.strip().lower(): str(value).strip("{} ") for name, value in pairs}
    host = given.get("server") or given.get("servername") or given["host"]
    return [_sql_server(host, given.get("port"))]


def mssql(call: CallArguments) -> list[Target]:
    host = call.get(None, "host") or call.get(0, "server") or "."
    return [_sql_server(host, call.get(None, "port") or 1433)]


def _sql_server(address: str, port: Any) -> Host:
    """Parse a SQL Server address, `tcp:host\\instance,port`, of which only the host is required."""
    address = re.sub(r"^tcp:|\\[^,:]*", "", address).replace(",", ":").replace(" ", "")
    address = re.sub(r"^(\.|\(local\))(?=:|$)", "localhost", address)
    return parse_server(address, int(port or 0) or None)


def oracle(dsn: str) -> list[Target]:
    """Return the servers in an Oracle connect string. A TNS alias is taken as a host name."""
    if found := re.findall(r"\(host=([^)]+)\)\s*\(port=(\d+)\)", dsn, re.IGNORECASE):
        return [Host(host, int(port)) for host, port in found]
    return [parse_server(dsn.rpartition("@")[2].lstrip("/"), 1521)]


def oracledb(call: CallArguments) -> list[Target]:
    if pool := call.get(None, "pool"):
        return oracle(pool.dsn)
    if dsn := call.get(1, "dsn"):
        return oracle(dsn)
    if host := call.get(None, "host"):
        return [Host(host, int(call.get(None, "port") or 1521))]
    return oracle(call.kwargs["params"].get_connect_string())


def kafka(call: CallArguments) -> list[Target]:
    given = next((each for each in call.args if isinstance(each, dict)), {})
    settings = {**given, **call.kwargs}
    brokers = settings.get("bootstrap.servers") or settings["metadata.broker.list"]
    return [parse_server(each, 9092) for each in brokers.replace(",", " ").split()]


def zmq(endpoint: str) -> list[Target]:
    transport, _, address = endpoint.partition("://")
    if transport in ("", "inproc"):
        return []
    return [Host(address) if transport == "ipc" else parse_server(address.rpartition(";")[2])]


def zmq_socket(call: CallArguments) -> list[Target]:
    if call.self.closed or call.self.type in _ZMQ_REPLYING:
        return []
    return zmq(call.self.last_endpoint.decode())


def pycurl(handle: Any) -> list[Target]:
    return url_targets(handle.getinfo(sys.modules["pycurl"].EFFECTIVE_URL))


def curl_cffi(handle: Any) -> list[Target]:
    return url_targets(handle.getinfo(sys.modules["curl_cffi"].CurlInfo.EFFECTIVE_URL))


def primp(position: int, call: CallArguments) -> list[Target]:
    url = call.get(position, "url")
    if "://" not in url:
        url = f"{call.self.base_url.rstrip('/')}/{url.lstrip('/')}"
    return url_targets(url)
