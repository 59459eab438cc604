"""Turns a call's input and output into redacted JSON data.

Start with `input.capture_call`, and with `output`, whose `OutputCollector` is implemented for
functions there, for HTTP in `http_response` and for child programs in `process_output`.
`call_context` adds the fields and closure variables that a tool reads, which `code_reads` and
`plain_data` find. `call_watch` notes the arguments that a call changes.
"""
