"""Reads the server's address from what each network driver is given, or from its connection."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping
from itertools import cycle
from typing import Any

from playhead.boundary.call_checks import Arguments
from playhead.integrations.drivers.targets import Server, Target, remembered, server, web

_POSTGRES_SOCKETS = "/var/run/postgresql" if sys.platform == "linux" else "/tmp"
_ZMQ_REPLYING = (4, 6)  # REP and ROUTER answer the clients of the program's own server.


def psycopg(conninfo: str, options: Mapping[str, Any]) -> Iterator[Target]:
    return _libpq(sys.modules["psycopg.conninfo"].conninfo_to_dict(conninfo, **options))


def psycopg_pool(call: Arguments) -> Iterator[Target]:
    options = call.self.kwargs or {}
    named = {name: options[name] for name in ("host", "hostaddr", "port") if name in options}
    return psycopg(call.self.conninfo, named)


def psycopg2(call: Arguments) -> Iterator[Target]:
    return _libpq(sys.modules["psycopg2.extensions"].parse_dsn(call.get(0, "dsn")))


def postgres_connection(connection: Any) -> list[Target]:
    return [] if connection.closed else [_postgres(connection.info.host, connection.info.port)]


def _libpq(options: Mapping[str, Any]) -> Iterator[Target]:
    def setting(name: str) -> str:
        return str(options.get(name) or os.environ.get(f"PG{name.upper()}", ""))

    if setting("service") and not (options.get("host") and options.get("port")):
        raise LookupError("the address is in a service file")
    hosts = (setting("hostaddr") or setting("host")).split(",")
    for host, port in zip(hosts, cycle(setting("port").split(","))):
        yield _postgres(host or _POSTGRES_SOCKETS, int(port or 5432))


def _postgres(host: str, port: int) -> Server:
    return Server(f"{host}/.s.PGSQL.{port}") if host.startswith("/") else Server(host, port)


def mysql(call: Arguments) -> list[Target]:
    host, path = call.get(1, "host") or "localhost", call.get(6, "unix_socket")
    if path and host == "localhost":
        return [Server(path)]
    return [Server(host, int(call.get(5, "port") or 3306))]


def mysql_connection(call: Arguments) -> list[Target]:
    try:
        return remembered(call.self)
    except KeyError:
        return [Server(call.self.get_host_info().split()[0].lower(), call.self.port)]


def odbc(call: Arguments) -> list[Target]:
    # A value in braces may hold anything, such as a password that looks like another setting.
    pairs = re.findall(r"([^=;]+)=\s*(\{(?:[^}]|\}\})*\}|[^;]*)", call.get(0) or "")
    given = {
        name.strip().lower(): str(value).strip("{} ")
        for name, value in [*pairs, *call.kwargs.items()]
    }
    host = given.get("server") or given.get("servername") or given["host"]
    return [_sql_server(host, given.get("port"))]


def mssql(call: Arguments) -> list[Target]:
    host = call.get(None, "host") or call.get(0, "server") or "."
    return [_sql_server(host, call.get(None, "port") or 1433)]


def _sql_server(address: str, port: Any) -> Server:
    """From `tcp:host\\instance,port`, in which all but the host is optional."""
    address = re.sub(r"^tcp:|\\[^,:]*", "", address).replace(",", ":").replace(" ", "")
    return server(re.sub(r"^(\.|\(local\))(?=:|$)", "localhost", address), int(port or 0) or None)


def oracle(dsn: str) -> list[Target]:
    """From a descriptor, or `user/password@host:port/service`. An alias stands for its server."""
    if found := re.findall(r"\(host=([^)]+)\)\s*\(port=(\d+)\)", dsn, re.IGNORECASE):
        return [Server(host, int(port)) for host, port in found]
    return [server(dsn.rpartition("@")[2].lstrip("/"), 1521)]


def oracledb(call: Arguments) -> list[Target]:
    if pool := call.get(None, "pool"):
        return oracle(pool.dsn)
    if dsn := call.get(1, "dsn"):
        return oracle(dsn)
    if host := call.get(None, "host"):
        return [Server(host, int(call.get(None, "port") or 1521))]
    return oracle(call.kwargs["params"].get_connect_string())


def kafka(call: Arguments) -> list[Target]:
    given = next((each for each in call.args if isinstance(each, dict)), {})
    settings = {**given, **call.kwargs}
    brokers = settings.get("bootstrap.servers") or settings["metadata.broker.list"]
    return [server(each, 9092) for each in brokers.replace(",", " ").split()]


def zmq(endpoint: str) -> list[Target]:
    transport, _, address = endpoint.partition("://")
    if transport in ("", "inproc"):
        return []
    return [Server(address) if transport == "ipc" else server(address.rpartition(";")[2])]


def zmq_socket(call: Arguments) -> list[Target]:
    if call.self.closed or call.self.type in _ZMQ_REPLYING:
        return []
    return zmq(call.self.last_endpoint.decode())


def pycurl(handle: Any) -> list[Target]:
    return web(handle.getinfo(sys.modules["pycurl"].EFFECTIVE_URL))


def curl_cffi(handle: Any) -> list[Target]:
    return web(handle.getinfo(sys.modules["curl_cffi"].CurlInfo.EFFECTIVE_URL))


def primp(client: Any, url: str) -> list[Target]:
    return web(url if "://" in url else f"{client.base_url.rstrip('/')}/{url.lstrip('/')}")
