"""Redacts a node that has already been stored.

Each part goes through the same redactor method as during recording. A replay redacts new calls in
that way too, and the results must be equal.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import playhead_semconv as semconv
from playhead.boundary.http import HttpHead
from playhead.envelope import values
from playhead.envelope.files import FileState
from playhead.envelope.node import GENERATOR_SHAPES, Draws, Node, Printed
from playhead.envelope.remarks import Remark
from playhead.envelope.statements import statement_of
from playhead.envelope.values import Json
from playhead.recorder.capture.http_response import ResponseCollector
from playhead.recorder.capture.output import Output
from playhead.recorder.capture.process_output import ProcessCollector
from playhead.recorder.capture.query import redact_query
from playhead.recorder.files import file_contents
from playhead.recorder.spans import codec
from playhead_exporter.collect.redaction import SpanRedactor
from playhead_exporter.otlp import SpanData
from playhead_exporter.redact import Redactor

# Keys and hashes, whose digits a rule could mistake for personal data.
_SOURCE_ATTRIBUTES = (semconv.RUN_DERIVED_FROM, semconv.RUN_SOURCE_SIGNER, semconv.RUN_SOURCE_TRUST)


class NodeRedactor:
    def __init__(self, redactor: Redactor, fields: tuple[str, ...]) -> None:
        """Wrap `redactor`. `fields` are the paths of its `field:` rules."""
        self._redactor, self._scrubber = redactor, SpanRedactor(redactor, fields)

    def node(self, node: Node) -> Node:
        redactor = self._redactor
        name, input_data = self._call(node)
        output = self._output(node)
        return replace(
            node,
            name=name,
            input_data=input_data,
            output_data=output.data,
            stream=output.stream,
            error_data=node.error_data and redactor.data(node.error_data),
            site=redactor.text(node.site),
            entropy=tuple(map(self._keyboard_input, node.entropy)),
            remarks=tuple(map(self._remark, node.remarks)),
            files=tuple(map(self._file, node.files)),
            variables=redactor.data(dict(node.variables)),
            printed=self._printed(node.printed),
            attributes=self._attributes(node.attributes) | output.attributes,
        )

    def scan_span(self, span: SpanData, final: SpanData | None) -> None:
        """Scan a span for personal data, except what is also in `final`, its node's last span."""
        if not codec.is_node(span) or semconv.CONTENT_WITHHELD in span.attributes:
            self._scrubber.span(span)
            return
        self._scrubber.span(SpanData("", "", resource=span.resource))
        if span is final:
            return
        node = codec.from_span(span, trusted=False)
        is_shown = final and final.attributes.get(semconv.INPUT) == span.attributes[semconv.INPUT]
        self.node(replace(node, input_data=None) if is_shown else node)

    def _call(self, node: Node) -> tuple[str, Json]:
        redactor, data = self._redactor, node.input_data
        if node.kind == "db" and (statement := statement_of(node)):
            system = node.attributes.get(semconv.DB_SYSTEM_NAME, "")
            data = redact_query(system, statement, data.get("parameters"), redactor)
            return redactor.text(node.name), data
        if node.shape != "exchange" or not isinstance(data, dict):
            return redactor.text(node.name), redactor.data(data)
        # Redact each part alone, so that no field rule matches our own keys `path` and `body`.
        clean = {
            key: redactor.url(part) if key == "url" else redactor.data(part)
            for key, part in data.items()
        }
        name = node.name
        if "url" in data:
            name = name.replace(data["url"].partition("://")[2], clean["url"].partition("://")[2])
        return redactor.text(name), clean

    def _output(self, node: Node) -> Output:
        redactor, data, stream = self._redactor, node.output_data, dict(node.stream)
        for key in stream.keys() & {"returned", "sent"}:
            stream[key] = redactor.data(stream[key])
        if changed := stream.get("changed"):
            stream["changed"] = {side: redactor.data(part) for side, part in changed.items()}
        if data is None:
            return Output(None, stream)
        if node.shape in GENERATOR_SHAPES:
            return Output(redactor.events(data), stream)
        if node.shape not in ("exchange", "process"):
            return Output(redactor.data(data), stream)
        again = self._response(node) if node.shape == "exchange" else self._process(node)
        if again.data == data:
            return Output(data, stream)
        return replace(again, stream=stream | again.stream)

    def _response(self, node: Node) -> Output:
        """Redact a stored HTTP response as recording would, including its chunks and headers."""
        head = values.loads(node.attributes.get(semconv.HTTP_RESPONSE_HEAD, "{}"))
        headers = [(name, value) for name, value in head.get("headers", ())]
        stated = {key: head[key] for key in ("reason", "version") if key in head}
        response = ResponseCollector(None, is_served=node.kind == "agent")
        response.add(HttpHead(node.output_data["status"], headers, coding="kept", **stated))
        for chunk in node.chunks:
            response.add(chunk)
        output = response.output("closed" if node.partial else "returned", None, self._redactor)
        new_head = output.attributes[semconv.HTTP_RESPONSE_HEAD]
        return replace(output, attributes={semconv.HTTP_RESPONSE_HEAD: new_head})

    def _process(self, node: Node) -> Output:
        process = ProcessCollector(())
        for event in node.chunks:
            process.add(event)
        return process.output("returned", node.stream.get("polls"), self._redactor)

    def _keyboard_input(self, draws: Draws) -> Draws:
        """Redact keyboard input. Other entropy is clock and random values, and stays as it is."""
        if draws.source != "input":
            return draws
        return draws._replace(values=tuple(map(self._redactor.data, draws.values)))

    def _remark(self, remark: Remark) -> Remark:
        text, data = self._redactor.text, self._redactor.data(remark.data)
        return remark._replace(name=text(remark.name), data=data, site=text(remark.site))

    def _file(self, state: FileState) -> FileState:
        text = self._redactor.text
        names = state.entries and {text(name): kind for name, kind in state.entries.items()}
        clean = replace(state, path=text(state.path), entries=names, text=None, base64=None)
        if (content := state.content) is None:
            return clean
        return file_contents.with_redacted(clean, content, self._redactor)

    def _printed(self, pieces: tuple[Printed, ...]) -> tuple[Printed, ...]:
        texts = self._redactor.events([each.text for each in pieces]) if pieces else []
        return tuple(each._replace(text=text) for each, text in zip(pieces, texts, strict=True))

    def _attributes(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        redactor, rest, apart = self._redactor, dict(attributes), {}
        for key in rest.keys() & _SOURCE_ATTRIBUTES:
            apart[key] = rest.pop(key)
        if command := rest.pop(semconv.RUN_COMMAND, None):
            apart[semconv.RUN_COMMAND] = tuple(redactor.command(command))
        if tags := rest.pop(semconv.RUN_TAGS, None):
            apart[semconv.RUN_TAGS] = values.dumps(redactor.data(values.loads(tags)))
        if script := rest.pop(semconv.RUN_ENTRY_FILE, None):
            apart[semconv.RUN_ENTRY_FILE] = redactor.text(script)
        return self._scrubber.span(SpanData("", "", attributes=rest)).attributes | apart
