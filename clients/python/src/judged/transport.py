"""HTTP to a daemon, over a Unix socket or TCP. Each request has its own connection, so threads can share a client."""

from __future__ import annotations

import http.client
import json
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from urllib.parse import unquote, urlsplit

from .types import RequestError

# The connection was refused or lost. The daemon may be restarting.
LOST = (ConnectionError, FileNotFoundError, socket.timeout, ssl.SSLEOFError, http.client.IncompleteRead)
CONNECT_SECONDS = 30


class Cancellation:
    """Lets one thread end the requests that another thread is waiting for."""

    def __init__(self) -> None:
        self.is_set = threading.Event()
        self.sockets: set[socket.socket] = set()

    def cancel(self) -> None:
        self.is_set.set()
        for each in list(self.sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def sleep(self, seconds: float) -> None:
        if self.is_set.wait(seconds):
            raise RequestError("cancelled", "the request was cancelled")


CANCELLATION: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: str) -> None:
        super().__init__("localhost")
        self.path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(self.path)


class Retries:
    """Waits between the tries of one request, and gives up when the daemon has been away or busy for too long."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.reset()

    def reset(self) -> None:
        self.pause = 0.05
        self.deadline: float | None = None

    def wait(self, error: Exception) -> None:
        if isinstance(error, RequestError) and error.status != 503:
            raise error
        self.deadline = self.deadline or time.monotonic() + self.seconds
        if time.monotonic() >= self.deadline:
            if isinstance(error, RequestError):
                raise error
            raise RequestError("no_daemon", f"cannot reach the daemon: {error}") from error
        (CANCELLATION.get() or Cancellation()).sleep(self.pause)
        self.pause = min(2 * self.pause, 2)


class Transport:
    def __init__(self, url: str | None, path: str | None, token: str | None, ca_file: str | None) -> None:
        self.url, self.path, self.has_connected = urlsplit(url or ""), path, False
        if url and (self.url.scheme not in ("http", "https") or not self.url.hostname):
            raise ValueError("a URL has the form http://HOST:PORT or https://HOST:PORT. For a socket, pass socket=PATH")
        token = unquote(self.url.password) if self.url.password else token
        self.headers = {"Authorization": f"Bearer {token.strip()}"} if url and token else {}
        self.tls = ssl.create_default_context(cafile=ca_file) if self.url.scheme == "https" else None

    def connect(self) -> http.client.HTTPConnection:
        host, port = self.url.hostname or "", self.url.port
        connection: http.client.HTTPConnection
        if self.path:
            connection = UnixConnection(self.path)
        elif self.tls:
            connection = http.client.HTTPSConnection(host, port, timeout=CONNECT_SECONDS, context=self.tls)
        else:
            connection = http.client.HTTPConnection(host, port, timeout=CONNECT_SECONDS)
        try:
            connection.connect()
        except OSError as error:
            connection.close()
            # A daemon that was never there is more likely a wrong address than a restart.
            if self.has_connected:
                raise
            raise RequestError("no_daemon", f"cannot reach the daemon at {self.path or host}: {error}") from error
        self.has_connected = True
        # A run can wait in the queue for any time.
        connection.sock.settimeout(None)
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        return connection

    @contextmanager
    def open(
        self, method: str, path: str, body: bytes | None, headers: Mapping[str, str]
    ) -> Iterator[http.client.HTTPResponse]:
        """Sends a request once, and raises RequestError unless it succeeds."""
        connection, cancellation = self.connect(), CANCELLATION.get() or Cancellation()
        cancellation.sockets.add(own := connection.sock)
        try:
            cancellation.sleep(0)
            # The daemon may refuse a request without reading its body. Its reply then says why.
            with suppress(BrokenPipeError, ConnectionResetError):
                connection.request(method, self.url.path.rstrip("/") + path, body, {**self.headers, **headers})
            with connection.getresponse() as response:
                if response.status >= 300:
                    raise refusal(response)
                yield response
        finally:
            cancellation.sockets.discard(own)
            connection.close()


def refusal(response: http.client.HTTPResponse) -> RequestError:
    text = response.read().decode(errors="replace")
    if response.headers.get_content_type() != "application/problem+json":
        # This comes from a proxy, which gives 502 or 504 while the daemon is away.
        return RequestError(
            "http_error", f"{response.status} {text[:200]}", 503 if response.status in (502, 504) else response.status
        )
    fault = json.loads(text)
    return RequestError(fault["code"], ": ".join(filter(None, [fault["detail"], fault.get("advice")])), response.status)


def to_json(value: Any) -> str:
    """The rows of a data set may hold numpy's arrays and numbers, mappings of other classes, and dates."""

    def plain(other: Any) -> Any:
        return other.tolist() if hasattr(other, "tolist") else dict(other) if isinstance(other, Mapping) else str(other)

    return json.dumps(value, default=plain, separators=(",", ":"))
