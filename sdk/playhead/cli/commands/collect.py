"""`playhead collect`."""

import json
import logging
import os
import re
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from playhead.cli.base import Command
from playhead.cli.options import SIGNING_KEY_HELP, Log, Redact, option
from playhead.cli.terminal import pluralize, print_stderr
from playhead.recorder.redaction import joined
from playhead.recorder.spans.repair import repair_response
from playhead.runtime.redaction_rules import redaction_for
from playhead.runtime.settings import parse_rules, resolve
from playhead_exporter.errors import PlayheadError

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30}

_EPILOG = f"""Examples:
  # On loopback, at the usual ports
  playhead collect --log fleet
  # HTTP alone, on any free port
  playhead collect --http 0 --redact email

Environment:
  PLAYHEAD_COLLECT_TOKEN  The bearer token, where --token-file is not given.
{SIGNING_KEY_HELP}
  PLAYHEAD_REDACT         Rules to add to --redact, with commas between.

Exit status:
  0  It was stopped by SIGTERM or SIGINT.
  2  It could not start.

More: docs/guides/backends.md"""

app = typer.Typer()


@app.command(cls=Command, epilog=_EPILOG)
def collect(
    grpc: Annotated[str | None, option("HOST:PORT", "Where to listen for OTLP over gRPC.")] = None,
    http: Annotated[
        str | None,
        option("HOST:PORT", "Where to listen for OTLP over HTTP, /healthz and /metrics."),
    ] = None,
    redact: Redact = None,
    token_file: Annotated[
        Path | None,
        option(
            "FILE", "Holds the bearer token that senders must give. One is required off loopback."
        ),
    ] = None,
    tls_cert: Annotated[
        Path | None, option("FILE", "Serve TLS with this PEM certificate chain.")
    ] = None,
    tls_key: Annotated[Path | None, option("FILE", "The certificate's private key.")] = None,
    tls_client_ca: Annotated[
        Path | None, option("FILE", "Require client certificates that this authority issued.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, option("NAME", "Also accept this Host header on loopback, for a proxy.")
    ] = None,
    max_size: Annotated[
        str, option("SIZE", "The largest request, after decompression, up to 1GiB.")
    ] = "64MiB",
    log: Log = None,
    as_json: Annotated[
        bool, option("--json", "Print the addresses and the key as a line of JSON.")
    ] = False,
) -> None:
    """Receive spans over OTLP, and redact, sign and chain them into the log.

    With neither --grpc nor --http, it listens on 127.0.0.1:4317 and 127.0.0.1:4318. A port alone is
    on loopback, and 0 is any free one. A span is acknowledged once it is on disk.
    """
    # Imported here so that other commands do not load the server.
    from playhead_exporter.collect import Access, BatchRedactor, Collector, Tls, read_token
    from playhead_exporter.http_server import Address
    from playhead_exporter.log.writer import Writer

    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if grpc is None and http is None:
        grpc, http = "4317", "4318"
    places = {
        name: Address.parse(text, f"--{name}")
        for name, text in {"grpc": grpc, "http": http}.items()
        if text is not None
    }
    if (tls_cert or tls_key or tls_client_ca) and not (tls_cert and tls_key):
        raise PlayheadError("TLS needs both --tls-cert and --tls-key. Give the two.")
    tls = Tls(tls_cert, tls_key, tls_client_ca) if tls_cert and tls_key else None
    access = Access(read_token(token_file), tls, tuple(allow_host or ()))
    for address in places.values():
        access.check_address(address)  # Fail before a log and a key are created.
    limit = _size(max_size)
    settings = resolve(log=log)
    rules = parse_rules(redact or (), "--redact")
    settings = replace(settings, redact=joined(settings.redact, rules))
    redaction = redaction_for(settings)
    writer = Writer(settings.log, settings.signing_key, settings.checkpoints)

    with _warnings_shown(), _until_signal() as wait:
        collector = Collector(
            writer,
            grpc=places.get("grpc"),
            http=places.get("http"),
            access=access,
            cleaner=BatchRedactor(
                redaction.rules, redaction.pseudonym, repair=repair_response, token=access.token
            ),
            max_size=limit,
        )
        with collector:
            if not tls and not all(address.is_loopback for address in places.values()):
                print_stderr(
                    "warning: without --tls-cert, the token and the spans travel in the clear."
                )
            urls = {name: listener.url for name, listener in collector.listeners.items()}
            _announce(urls, writer.folder, writer.verifier_key, as_json)
            wait()
    counters = collector.counters
    print_stderr(
        f"playhead: stored {pluralize(counters['spans_stored_total'], 'span')}, dropped "
        f"{pluralize(counters['spans_duplicate_total'], 'duplicate')} and rejected "
        f"{counters['spans_rejected_total']}."
    )


def _announce(urls: dict[str, str], log: Path, key: str, as_json: bool) -> None:
    if as_json:
        lines = [json.dumps({**urls, "log": str(log), "key": key})]
    else:
        names = {"grpc": "gRPC", "http": "HTTP"}
        lines = [f"Listening for OTLP over {names[name]} on {url}" for name, url in urls.items()]
        lines += [f"Signing into {log} with the key {key}"]
    print("\n".join(lines), flush=True)


def _size(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) ?((?:[kmg]i?)?)b?", text.strip().lower())
    size = int(float(match[1]) * _UNITS[match[2]]) if match else 0
    if not 0 < size <= 1 << 30:
        raise PlayheadError(
            f"--max-size is {text!r}. Give a size of up to 1GiB, such as 4194304, 500kB or 64MiB."
        )
    return size


@contextmanager
def _warnings_shown() -> Iterator[None]:
    logger, handler = logging.getLogger("playhead"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def _until_signal() -> Iterator[Callable[[], None]]:
    """Yield a function that waits for SIGTERM or SIGINT. A second signal then ends the process."""
    numbers = signal.SIGTERM, signal.SIGINT
    # Any thread may get the signal, and only a wakeup socket is sure to wake the main one.
    woken, wake = socket.socketpair()
    wake.setblocking(False)

    def wait() -> None:
        while woken.recv(1)[0] not in numbers:
            pass
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)

    with woken, wake:
        earlier_descriptor = signal.set_wakeup_fd(wake.fileno())
        earlier = [signal.signal(number, lambda *_: None) for number in numbers]
        try:
            yield wait
        finally:
            signal.set_wakeup_fd(earlier_descriptor)
            for number, handler in zip(numbers, earlier, strict=True):
                signal.signal(number, handler)
