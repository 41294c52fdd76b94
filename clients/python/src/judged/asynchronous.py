"""The client for asyncio. Each request waits in a thread of its own, and cancelling a task closes its connection."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

from .client import Client
from .transport import CANCELLATION, Cancellation
from .types import Event, Item, Json, Report, Score

T = TypeVar("T")


class AsyncClient:
    """This has the same methods as `Client`."""

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        socket: str | os.PathLike[str] | None = None,
        ca_file: str | None = None,
        retry_seconds: float = 600,
    ) -> None:
        self._client = Client(url, token=token, socket=socket, ca_file=ca_file, retry_seconds=retry_seconds)

    @classmethod
    def local(
        cls,
        *,
        slots: int | None = None,
        config: str | os.PathLike[str] | None = None,
        state: str | os.PathLike[str] | None = None,
    ) -> AsyncClient:
        """This blocks until the daemon has started."""
        client = cls.__new__(cls)
        client._client = Client.local(slots=slots, config=config, state=state)
        return client

    async def close(self) -> None:
        await in_thread(self._client.close)

    async def __aenter__(self) -> AsyncClient:  # noqa: PYI034
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def score(self, items: Iterable[Item], *, all_tests: bool = False, **fields: Any) -> list[Score]:
        return await in_thread(lambda: self._client.score(items, all_tests=all_tests, **fields))

    def stream_scores(
        self, items: Iterable[Item], *, all_tests: bool = False, **fields: Any
    ) -> AsyncIterator[tuple[int, Score]]:
        return iterate(self._client.stream_scores(items, all_tests=all_tests, **fields))

    async def run(
        self,
        problem: str | Mapping[str, Any],
        source: str,
        *,
        language: str = "python",
        key: str | None = None,
        **fields: Any,
    ) -> Report:
        return await in_thread(lambda: self._client.run(problem, source, language=language, key=key, **fields))

    async def execute(
        self, source: str, *, language: str = "python", stdin: str = "", key: str | None = None, **fields: Any
    ) -> Report:
        return await in_thread(lambda: self._client.execute(source, language=language, stdin=stdin, key=key, **fields))

    async def report(self, run: str) -> Report:
        return await in_thread(lambda: self._client.report(run))

    async def cancel(self, run: str) -> Json:
        return await in_thread(lambda: self._client.cancel(run))

    async def budget(self, budget: str) -> Json:
        return await in_thread(lambda: self._client.budget(budget))

    def runs(self, *, labels: Mapping[str, str] | None = None, **filters: Any) -> AsyncIterator[Json]:
        return iterate(self._client.runs(labels=labels, **filters))

    def problems(self) -> AsyncIterator[Json]:
        return iterate(self._client.problems())

    async def problem(self, name: str, *, version: int | None = None) -> Json:
        return await in_thread(lambda: self._client.problem(name, version=version))

    async def add_problem(
        self, name: str, cases: Iterable[Mapping[str, Any]], *, draft: bool = False, **fields: Any
    ) -> Json:
        return await in_thread(lambda: self._client.add_problem(name, cases, draft=draft, **fields))

    def events(self, *, after: str | None = None, follow: bool = True) -> AsyncIterator[Event]:
        return iterate(self._client.events(after=after, follow=follow))


async def in_thread(work: Callable[[], T], cancellation: Cancellation | None = None) -> T:
    """asyncio's own pool has few threads, which a few long requests would fill."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    own = cancellation or Cancellation()

    def perform() -> None:
        CANCELLATION.set(own)
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001
            future.set_exception(error)

    threading.Thread(target=perform, daemon=True).start()
    try:
        return await asyncio.wrap_future(future)
    except asyncio.CancelledError:
        own.cancel()
        raise


async def iterate(items: Generator[T, None, None]) -> AsyncIterator[T]:
    cancellation = Cancellation()
    try:
        while (item := await in_thread(lambda: next(items, None), cancellation)) is not None:
            yield item
    finally:
        cancellation.cancel()
