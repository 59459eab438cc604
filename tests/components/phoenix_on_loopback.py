"""Phoenix's own command, less its gRPC server, which binds every address and has no switch."""

from phoenix.server import app
from phoenix.server.main import main

if __name__ == "__main__":
    start = app.GrpcServer
    app.GrpcServer = lambda *given, **named: start(*given, **named | {"disabled": True})
    main()
