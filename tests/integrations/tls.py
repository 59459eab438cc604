"""A loopback server that speaks TLS, and a proxy that tunnels to it."""

import contextlib
import select
import socket
import ssl
from pathlib import Path

from tests.support.certificates import self_signed
from tests.support.server import Request, Server


def secure(server):
    """Make `server` speak TLS. Gives its URL, and the file to trust."""
    path = Path("loopback.pem").resolve()
    path.write_bytes(b"".join(self_signed()))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    accept = server._http.get_request

    def accept_securely():
        connection, peer = accept()
        return context.wrap_socket(connection, server_side=True), peer

    server._http.get_request = accept_securely
    return f"https://127.0.0.1:{server.port}", str(path)


def proxy_to(target):
    """A proxy that answers plain requests itself, and tunnels each `CONNECT` to `target`."""
    proxy = Server(lambda request: f"forwarded {request.path}")

    class Tunnelling(proxy._http.RequestHandlerClass):
        def do_CONNECT(self):
            proxy.requests.append(Request(self.command, self.path, self.headers, b""))
            self.close_connection = True
            with socket.create_connection(("127.0.0.1", target.port)) as far:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {far: self.connection, self.connection: far}
                with contextlib.suppress(OSError):
                    while data := (near := select.select(other, [], [])[0][0]).recv(1 << 16):
                        other[near].sendall(data)

    proxy._http.RequestHandlerClass = Tunnelling
    return proxy
