"""Sends spans to an OTLP receiver.

The stock exporters are not used. They draw from the application's `random` sequence, take a
partial success for a whole one, and do not say why a request failed, so that one span that is too
large takes its batch with it.
"""
