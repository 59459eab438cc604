"""An OTLP server that redacts, signs and chains the spans that it receives."""
