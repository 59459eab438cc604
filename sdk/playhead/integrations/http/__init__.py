"""Records and replays HTTP clients. One request with its response is called an exchange.

To add a client, implement `Sender` or `AsyncSender` from `senders`, call `exchange` or
`exchange_async` from the client's hook, and add a row to `runtime/hook_table.py`. `urllib3` is an
example. Read `senders` and `exchange` first, then `request_body` and `response_body`. `exclusions`
and `applications` cover the requests that are not nodes. `recorded_socket` serves the clients that
are built on `http.client`. Every other module is named after the library that it hooks.
"""
