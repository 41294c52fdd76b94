"""The synchronous client."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any, cast
from urllib.parse import quote, urlencode

from . import batches
from .local import PrivateDaemon
from .transport import LOST, Retries, Transport, to_json
from .types import Event, Item, Json, Report, RequestError, Score

DEFAULT_SOCKET = "/run/judged.sock"


class Client:
    """Talks to a daemon at a URL or on a socket. With neither, it reads JUDGED_URL and JUDGED_SOCKET as judgectl does.

    A request is sent again while the daemon is busy or restarting, for up to `retry_seconds`. A method's other keywords
    become fields of its request.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        socket: str | os.PathLike[str] | None = None,
        ca_file: str | None = None,
        retry_seconds: float = 600,
    ) -> None:
        if url and socket:
            raise ValueError("pass either a URL or a socket, not both")
        url = url or (None if socket else os.environ.get("JUDGED_URL"))
        path = None if url else os.fspath(socket or os.environ.get("JUDGED_SOCKET") or DEFAULT_SOCKET)
        token, ca_file = token or os.environ.get("JUDGED_TOKEN"), ca_file or os.environ.get("JUDGED_CA_FILE") or None
        self._transport, self._retry_seconds = Transport(url, path, token, ca_file), retry_seconds
        self._daemon: PrivateDaemon | None = None

    @classmethod
    def local(
        cls,
        *,
        slots: int | None = None,
        config: str | os.PathLike[str] | None = None,
        state: str | os.PathLike[str] | None = None,
    ) -> Client:
        """Starts a private daemon, which stops when the client is closed. Without `state`, it keeps nothing after that."""
        daemon = PrivateDaemon({"slots": slots, "config": config, "state": state})
        # Nothing starts a private daemon again, so there is no point in waiting long for it.
        client = cls(socket=daemon.socket, retry_seconds=10)
        client._daemon = daemon
        return client

    def close(self) -> None:
        if self._daemon:
            self._daemon.close()

    def __enter__(self) -> Client:  # noqa: PYI034
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def score(self, items: Iterable[Item], *, all_tests: bool = False, **fields: Any) -> list[Score]:
        """Returns a score for each item, in the same order."""
        scores = dict(self.stream_scores(items, all_tests=all_tests, **fields))
        return [scores[index] for index in range(len(scores))]

    def stream_scores(
        self, items: Iterable[Item], *, all_tests: bool = False, **fields: Any
    ) -> Generator[tuple[int, Score], None, None]:
        """Yields each item's position and score as they become known. After a lost connection, it sends only the rest."""
        pending, retries = dict(enumerate(items)), Retries(self._retry_seconds)
        while pending:
            failure: Exception = ConnectionError("the reply ended early")
            try:
                for keys, body in batches.requests(dict(pending), {"all_tests": all_tests, **fields}):
                    for index, score in self._scores_of(keys, body):
                        if score.error and score.error["status"] == 503:
                            failure = RequestError(score.error["code"], score.error["detail"], 503)
                            continue
                        del pending[index]
                        retries.reset()
                        yield index, score
            except (RequestError, *LOST) as error:
                # A run may have been stored although its score was lost.
                if fields.get("record") and not isinstance(error, RequestError):
                    raise RequestError(
                        "no_daemon", f"the connection was lost during a recorded batch: {error}"
                    ) from error
                failure = error
            if pending:
                retries.wait(failure)

    def _scores_of(self, keys: list[int], body: bytes) -> Iterator[tuple[int, Score]]:
        try:
            with self._transport.open("POST", "/v1/scores", body, {"Accept": "application/x-ndjson"}) as response:
                for line in response:
                    if line.endswith(b"\n"):
                        reply = json.loads(line)
                        yield keys[reply["index"]], Score.of(reply)
        except RequestError as error:
            if error.code != "too_large" or len(keys) > 1:
                raise
            fault = {"code": error.code, "status": error.status, "detail": error.detail}
            yield keys[0], Score(None, 0, 0, "JE", detail=error.detail, error=fault)

    def run(
        self,
        problem: str | Mapping[str, Any],
        source: str,
        *,
        language: str = "python",
        key: str | None = None,
        **fields: Any,
    ) -> Report:
        """Judges a source on a stored problem, or on a problem's content. The same `key` always gives the same run."""
        return self._submit("/v1/runs", source, key, {"problem": problem, "language": language, **fields})

    def execute(
        self, source: str, *, language: str = "python", stdin: str = "", key: str | None = None, **fields: Any
    ) -> Report:
        """Executes a source once. Its output is `report["cases"][0]["stdout"]`."""
        return self._submit("/v1/executions", source, key, {"language": language, "stdin": {"text": stdin}, **fields})

    def _submit(self, path: str, source: str, key: str | None, fields: Json) -> Report:
        # With a key, a request that is sent again is not judged again. An unrecorded run leaves nothing to repeat.
        headers = {"Idempotency-Key": key or str(uuid.uuid4())} if key or fields.get("record", True) else {}
        body = {"source": {"name": "solution", "content": {"text": source}}, **fields}
        return cast(Report, self._ask("POST", path, body, headers))

    def report(self, run: str) -> Report:
        """Returns a run's report, and waits for it if the run has not finished."""
        return cast(Report, self._ask("GET", f"/v1/runs/{quote(run, safe='')}/wait"))

    def cancel(self, run: str) -> Json:
        return self._ask("POST", f"/v1/runs/{quote(run, safe='')}/cancel")

    def budget(self, budget: str) -> Json:
        return self._ask("GET", f"/v1/budgets/{quote(budget, safe='')}")

    def runs(self, *, labels: Mapping[str, str] | None = None, **filters: Any) -> Generator[Json, None, None]:
        """Yields the finished runs, newest first. Filters include `problem`, `verdict` and `state`."""
        return self._pages("runs", {"label": [f"{key}={value}" for key, value in (labels or {}).items()], **filters})

    def problems(self) -> Generator[Json, None, None]:
        return self._pages("problems", {})

    def problem(self, name: str, *, version: int | None = None) -> Json:
        return self._ask("GET", with_query(f"/v1/problems/{quote(name, safe='')}", {"version": version}))

    def add_problem(self, name: str, cases: Iterable[Mapping[str, Any]], *, draft: bool = False, **fields: Any) -> Json:
        """Stores a version of a problem. Each case has an `input` and an `answer` as text."""
        texts = ("input", "answer")
        listed = [
            {
                "name": str(number),
                **{key: {"text": it} if key in texts and isinstance(it, str) else it for key, it in case.items()},
            }
            for number, case in enumerate(cases, 1)
        ]
        path = with_query(f"/v1/problems/{quote(name, safe='')}", {"draft": draft})
        return self._ask("PUT", path, {"cases": listed, **fields})

    def events(self, *, after: str | None = None, follow: bool = True) -> Generator[Event, None, None]:
        """Yields each run that finishes and each change in a run's standing. It resumes after a lost connection."""
        retries = Retries(self._retry_seconds)
        while True:
            try:
                with self._transport.open(
                    "GET", with_query("/v1/events", {"after": after, "follow": follow}), None, {}
                ) as response:
                    for event in server_sent_events(response):
                        after = event.id
                        retries.reset()
                        yield event
                        if event.kind == "ready" and not follow:
                            return
                raise ConnectionError("the stream of events has ended")
            except (RequestError, *LOST) as error:
                retries.wait(error)

    def _pages(self, kind: str, query: Json) -> Generator[Json, None, None]:
        while True:
            page = self._ask("GET", with_query(f"/v1/{kind}", query))
            yield from page[kind]
            if not page.get("next"):
                return
            query = {**query, "after": page["next"]}

    def _ask(self, method: str, path: str, body: Json | None = None, headers: Mapping[str, str] | None = None) -> Json:
        retries, data = Retries(self._retry_seconds), None if body is None else to_json(body).encode()
        while True:
            try:
                with self._transport.open(method, path, data, headers or {}) as response:
                    return cast(Json, json.loads(response.read()))
            except (RequestError, *LOST) as error:
                retries.wait(error)


def with_query(path: str, query: Json) -> str:
    given = {key: str(it).lower() if isinstance(it, bool) else it for key, it in query.items() if it is not None}
    return f"{path}?{urlencode(given, doseq=True)}".rstrip("?")


def server_sent_events(lines: Iterable[bytes]) -> Iterator[Event]:
    fields: dict[str, str] = {}
    for line in lines:
        name, _, value = line.decode().rstrip("\n").partition(":")
        fields[name] = value.removeprefix(" ")
        if line == b"\n" and "event" in fields:
            yield Event(fields["id"], fields["event"], json.loads(fields["data"]))
            fields = {}
