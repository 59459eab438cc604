"""The table of native drivers, with the calls in which each reaches a server or writes a file.

To add a driver, give it an entry here, and add its module to `DRIVERS` in `runtime/hook_table.py`.
"""

from __future__ import annotations

from functools import partial
from types import ModuleType

from playhead.boundary.patches import Patches
from playhead.integrations.drivers import duckdb, files, servers, targets
from playhead.integrations.drivers.files import argument, arrow, arrow_argument
from playhead.integrations.drivers.guarded_calls import GuardedCalls, guard_calls
from playhead.integrations.drivers.servers import oracle, postgres_connection, postgres_cursor
from playhead.integrations.drivers.targets import of_connection, of_cursor, path_targets

_HTTP_METHODS = "get head options delete post put patch"
_DUCKDB_SQL = "execute executemany sql query from_query"
_ORACLE_CURSOR = GuardedCalls(
    "Cursor", "execute executemany callproc callfunc", lambda call: oracle(call.self.connection.dsn)
)

DRIVERS: dict[str, tuple[GuardedCalls, ...]] = {
    # These three are guarded only for format 1, or if their hook in `databases/` is disabled.
    "psycopg": (
        # Programs hold on to the bound method `psycopg.connect`, so hook its first inner step.
        GuardedCalls(
            "Connection AsyncConnection",
            "_get_connection_params",
            lambda call: servers.psycopg(call.get(1, "conninfo"), call.kwargs),
        ),
        GuardedCalls("Connection AsyncConnection", "wait cancel*", postgres_connection),
    ),
    # A pool connects in worker threads, which may have started before the replay.
    "psycopg_pool": (
        GuardedCalls("ConnectionPool AsyncConnectionPool", "getconn", servers.psycopg_pool),
        GuardedCalls(
            "ConnectionPool AsyncConnectionPool",
            "_open",
            lambda call: (
                servers.psycopg_pool(call) if call.self.closed and call.self.min_size else ()
            ),
        ),
    ),
    "psycopg2": (
        GuardedCalls("", "_connect", servers.psycopg2),
        GuardedCalls(
            "extensions.connection",
            "commit rollback reset cancel lobject tpc_*",
            postgres_connection,
        ),
        GuardedCalls("extensions.cursor", "execute executemany callproc copy_*", postgres_cursor),
        # Only a named cursor leaves its rows on the server.
        GuardedCalls(
            "extensions.cursor",
            "fetch* scroll",
            lambda call: postgres_cursor(call) if call.self.name else (),
        ),
    ),
    "MySQLdb._mysql": (
        GuardedCalls("connection", "__init__", servers.mysql, cache=True),
        GuardedCalls(
            "connection",
            "query send_query commit rollback autocommit ping select_db change_user "
            "kill* shutdown*",
            servers.mysql_connection,
        ),
    ),
    "pyodbc": (
        GuardedCalls("", "connect", servers.odbc, cache=True),
        GuardedCalls("Connection", "execute commit rollback __exit__", of_connection),
        GuardedCalls(
            "Cursor",
            "execute executemany commit rollback __exit__ tables columns statistics *Keys",
            of_cursor,
        ),
    ),
    "pymssql": (
        GuardedCalls("", "connect", servers.mssql, cache=True),
        GuardedCalls("_mssql", "connect", servers.mssql, cache=True),
        GuardedCalls("Connection", "commit rollback bulk_copy*", of_connection),
        GuardedCalls("Cursor", "execute executemany callproc", of_cursor),
        GuardedCalls("_mssql.MSSQLConnection", "execute_* init_procedure", of_connection),
    ),
    # oracledb's asyncio API and thin mode use Python's sockets, which the guard already sees.
    "oracledb": (
        GuardedCalls("Connection ConnectionPool", "__init__", servers.oracledb),
        GuardedCalls(
            "Connection",
            "commit rollback ping tpc_* direct_* fetch_*",
            lambda call: oracle(call.self.dsn),
        ),
        _ORACLE_CURSOR,
    ),
    "cx_Oracle": (
        GuardedCalls("Connection", "commit rollback ping", lambda call: oracle(call.self.dsn)),
        _ORACLE_CURSOR,
        GuardedCalls(
            "", "Connection SessionPool", lambda call: oracle(call.get(2, "dsn") or call.get(0))
        ),
    ),
    "confluent_kafka": (
        GuardedCalls(
            "Producer Consumer cimpl._AdminClientImpl", "__init__", servers.kafka, cache=True
        ),
        GuardedCalls("Producer", "produce produce_* list_topics *_transaction*", of_connection),
        GuardedCalls(
            "Consumer",
            "subscribe assign poll consume commit store_offsets seek list_topics *_offsets",
            of_connection,
        ),
        GuardedCalls(
            "cimpl._AdminClientImpl",
            "create_topics create_* delete_* *alter_* describe_* list_* elect_*",
            of_connection,
        ),
        GuardedCalls("", "Producer Consumer", servers.kafka, cache=True),
    ),
    "zmq": (
        GuardedCalls("Socket", "connect", lambda call: servers.zmq(call.get(1, "addr"))),
        GuardedCalls("Socket", "send", servers.zmq_socket),
    ),
    "pycurl": (
        GuardedCalls(
            "Curl", "perform perform_* send* ws_send*", lambda call: servers.pycurl(call.self)
        ),
        GuardedCalls("CurlMulti", "add_handle", lambda call: servers.pycurl(call.get(1))),
    ),
    "curl_cffi": (
        GuardedCalls("Curl", "perform ws_send*", lambda call: servers.curl_cffi(call.self)),
        GuardedCalls(
            "AsyncCurl", "add_handle", lambda call: servers.curl_cffi(call.get(1, "curl"))
        ),
    ),
    "primp": (
        GuardedCalls("", "request", lambda call: targets.url_targets(call.get(1, "url"))),
        GuardedCalls("", _HTTP_METHODS, lambda call: targets.url_targets(call.get(0, "url"))),
        GuardedCalls("Client AsyncClient", "request", partial(servers.primp, 2)),
        GuardedCalls("Client AsyncClient", _HTTP_METHODS, partial(servers.primp, 1)),
    ),
    "duckdb": (
        GuardedCalls("", "connect", duckdb.connect),
        GuardedCalls(
            "",
            _DUCKDB_SQL,
            lambda call: duckdb.sql(call.get(None, "connection"), call.get(0, "query")),
        ),
        GuardedCalls(
            "",
            "append commit checkpoint",
            lambda call: duckdb.databases(call.get(None, "connection")),
        ),
        GuardedCalls("", "write_csv*", argument(1, "filename")),
        GuardedCalls(
            "DuckDBPyConnection",
            _DUCKDB_SQL,
            lambda call: duckdb.sql(call.self, call.get(1, "query")),
        ),
        GuardedCalls(
            "DuckDBPyConnection",
            "append commit checkpoint *appender",
            lambda call: duckdb.databases(call.self),
        ),
        GuardedCalls(
            "DuckDBPyRelation",
            "to_csv write_csv to_parquet write_parquet",
            argument(1, "file_name"),
        ),
        GuardedCalls(
            "DuckDBPyRelation", "create to_table insert insert_into update*", duckdb.relation
        ),
    ),
    "lancedb._lancedb": (
        GuardedCalls("", "connect", files.lance_connect),
        GuardedCalls(
            "Connection",
            "create_table create_* drop_* rename_* clone_*",
            lambda call: path_targets(call.self.uri),
        ),
        GuardedCalls(
            "Table",
            "add add_* delete update* execute_merge_insert create_* drop_* alter_* replace_* "
            "restore optimize compact_* cleanup_* migrate_* refresh_* set_*",
            files.lance_table,
        ),
    ),
    "polars": (
        GuardedCalls(
            "DataFrame",
            "write_csv write_parquet write_ipc* write_*json write_avro* write_delta* serialize*",
            argument(1, "file", "target"),
        ),
        GuardedCalls(
            "LazyFrame",
            "sink_csv sink_parquet sink_ipc sink_ndjson* sink_delta*",
            files.polars_sink,
        ),
        GuardedCalls("LazyFrame", "serialize*", argument(1, "file")),
    ),
    "pyarrow": (
        GuardedCalls(
            "",
            "output_stream create_memory_map CompressedOutputStream",
            argument(0, "source", "path", "stream"),
        ),
        GuardedCalls("", "OSFile memory_map", files.arrow_opened),
        GuardedCalls(
            "RecordBatchFileWriter RecordBatchStreamWriter", "__init__", argument(1, "sink")
        ),
    ),
    "pyarrow.csv": (
        GuardedCalls("", "write_csv", argument(1, "output_file")),
        GuardedCalls("", "CSVWriter", argument(0, "sink")),
    ),
    "pyarrow.dataset": (GuardedCalls("", "write_dataset", arrow_argument(1, "base_dir")),),
    "pyarrow.feather": (GuardedCalls("", "write_feather", argument(1, "dest")),),
    "pyarrow.fs": (
        GuardedCalls(
            "FileSystem",
            "open_output_stream open_append_stream create_dir delete_*",
            lambda call: arrow(call.self, call.get(1, "path")),
        ),
        GuardedCalls("FileSystem", "copy_file", lambda call: arrow(call.self, call.get(2, "dest"))),
        GuardedCalls(
            "FileSystem",
            "move",
            lambda call: arrow(call.self, call.get(1, "src"), call.get(2, "dest")),
        ),
        GuardedCalls("", "copy_files", arrow_argument(1, "destination", "destination_filesystem")),
    ),
    "pyarrow.orc": (GuardedCalls("ORCWriter", "__init__", argument(1, "where")),),
    # Parquet opens its file through `pyarrow.fs`, but `write_table` deletes the file on an error.
    "pyarrow.parquet": (GuardedCalls("", "write_table", arrow_argument(1, "where")),),
}


def install(patches: Patches, module: ModuleType) -> None:
    client = module.__name__.partition(".")[0].removesuffix("_pool")
    guard_calls(patches, module, client, DRIVERS[module.__name__])
