"""The pipes between the two sides. Whatever either prints goes elsewhere."""

from __future__ import annotations

import os

# The length of a message, which comes before it.
HEADER = 8


class TooLong(Exception):
    pass


class Line:
    def __init__(self) -> None:
        self.incoming = open(take(0), "rb")  # noqa: SIM115
        self.outgoing = open(take(1), "wb")  # noqa: SIM115

    def send(self, message: bytes) -> None:
        self.outgoing.write(len(message).to_bytes(HEADER, "big"))
        self.outgoing.write(message)
        self.outgoing.flush()

    def receive(self, most: int | None = None) -> bytes | None:
        """None once the other side has ended."""
        header = self.incoming.read(HEADER)
        if len(header) < HEADER:
            return None
        length = int.from_bytes(header, "big")
        if most is not None and length > most:
            raise TooLong
        message = self.incoming.read(length)
        return message if len(message) == length else None


def take(descriptor: int) -> int:
    """Gives a copy of a standard descriptor, and puts /dev/null in its place."""
    nothing = os.open(os.devnull, os.O_RDWR)
    copy = os.dup(descriptor)
    os.dup2(nothing, descriptor)
    os.close(nothing)
    return copy
