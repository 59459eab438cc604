"""Turns a call's input and output into redacted JSON data.

Start with `input.capture_call`. Then read `output`, which defines `OutputCollector` and implements
it for functions; `http_response` does so for HTTP, and `process_output` for child programs.
`call_context` adds the fields and closure variables that a tool reads, which `code_reads` and
`plain_data` find. `call_watch` notes the arguments that a call changes.
"""
