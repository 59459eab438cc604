"""Runs a script under debugpy, and talks to it as an editor does."""

import contextlib
import json
import socket
import subprocess
import sys
import time

from tests.acceptance.services.hosts import free_port


class Editor:
    def __init__(self, connection):
        self._connection, self._messages, self._sent = connection, connection.makefile("rb"), 0

    def send(self, command, **arguments):
        self._sent += 1
        message = {"seq": self._sent, "type": "request", "command": command, "arguments": arguments}
        body = json.dumps(message).encode()
        self._connection.sendall(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))

    def wait_for(self, name):
        """Return the body of the next event or response with this name."""
        while True:
            length = int(self._messages.readline().partition(b":")[2])
            self._messages.readline()
            message = json.loads(self._messages.read(length))
            if name in (message.get("event"), message.get("command")):
                return message.get("body")

    def ask(self, command, **arguments):
        self.send(command, **arguments)
        return self.wait_for(command)

    def evaluate_at_next_stop(self, expression):
        thread = self.wait_for("stopped")["threadId"]
        frame = self.ask("stackTrace", threadId=thread)["stackFrames"][0]["id"]
        value = self.ask("evaluate", expression=expression, frameId=frame)["result"]
        self.send("continue", threadId=thread)
        return value


@contextlib.contextmanager
def debugging(script, file, line):
    """Yield an editor that has a breakpoint at that line. The script must then succeed."""
    port = free_port()
    command = [sys.executable, "-m", "debugpy", "--listen", str(port), "--wait-for-client", script]
    with subprocess.Popen(command) as process, socket.socket() as connection:
        try:
            while connection.connect_ex(("127.0.0.1", port)):
                assert process.poll() is None
                time.sleep(0.1)
            connection.settimeout(120)
            editor = Editor(connection)
            editor.ask("initialize", adapterID="test")
            editor.send("attach", justMyCode=True)
            editor.wait_for("initialized")
            editor.ask("setBreakpoints", source={"path": file}, breakpoints=[{"line": line}])
            editor.send("configurationDone")
            yield editor
            assert process.wait(120) == 0
            connection.shutdown(socket.SHUT_RDWR)
        finally:
            process.kill()
