"""`playhead serve`: a recording as a model endpoint, for an agent written in any language.

Start at `server.listening`, which runs an `endpoint.Endpoint` on a socket. For each request, that
asks `matcher` for the recorded call, and `responses` for the HTTP response.
"""
