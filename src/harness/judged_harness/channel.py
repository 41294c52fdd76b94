"""The pipes between the two sides. Anything that either side prints goes elsewhere."""

from __future__ import annotations

import os

# Each message starts with its length, in this many bytes.
HEADER = 8


class TooLong(Exception):
    pass


class Channel:
    def __init__(self) -> None:
        self.incoming = open(take(0), "rb")  # noqa: SIM115
        self.outgoing = open(take(1), "wb")  # noqa: SIM115
        self.largest_sent = 0

    def send(self, message: bytes) -> None:
        self.largest_sent = max(self.largest_sent, len(message))
        self.outgoing.write(len(message).to_bytes(HEADER, "big"))
        self.outgoing.write(message)
        self.outgoing.flush()

    def receive(self, max_size: int | None = None) -> bytes | None:
        """Returns the next message, or None once the other side has ended."""
        header = self.incoming.read(HEADER)
        if len(header) < HEADER:
            return None
        length = int.from_bytes(header, "big")
        if max_size is not None and length > max_size:
            raise TooLong
        message = self.incoming.read(length)
        return message if len(message) == length else None


def take(descriptor: int) -> int:
    """Returns a copy of a standard descriptor, and puts /dev/null in its place."""
    nothing = os.open(os.devnull, os.O_RDWR)
    copy = os.dup(descriptor)
    os.dup2(nothing, descriptor)
    os.close(nothing)
    return copy
