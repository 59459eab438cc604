"""Watches a streamed request body on its way to the server, holding none of it back."""

from __future__ import annotations

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Any

from playhead.boundary.scope import current, inside
from playhead.integrations.bodies import Upload


class Tee:
    def __init__(self, upload: Upload) -> None:
        self.upload, self._scope = upload, current.get()

    def as_caller(self) -> inside:
        """The body's source is the program's own code, and may itself call a tool or a model."""
        return inside(self._scope)

    def through(self, source: Iterable[Any]) -> Iterator[Any]:
        self.upload.restart()
        chunks = iter(source)
        while True:
            try:
                with self.as_caller():
                    chunk = next(chunks)
            except StopIteration:
                return self.upload.finish()
            self.add(chunk)
            yield chunk

    async def through_async(self, source: AsyncIterable[Any]) -> AsyncIterator[Any]:
        self.upload.restart()
        chunks = aiter(source)
        while True:
            try:
                with self.as_caller():
                    chunk = await anext(chunks)
            except StopAsyncIteration:
                self.upload.finish()
                return
            self.add(chunk)
            yield chunk

    def add(self, chunk: Any) -> None:
        try:
            self.upload.add(chunk)
        except (TypeError, ValueError):
            pass  # It is for the client to skip such a chunk, or to object to it.
