"""The pipes between the two sides. Anything that either side prints goes elsewhere.

This uses bare descriptors, because a fork has to copy dozens of pages to make its first file object.
"""

from __future__ import annotations

import os

# These are bound now, because a candidate may replace `os.read` and `os.write`.
from os import read, write

# Each message starts with its length, in this many bytes.
HEADER = 8
# A pipe holds at most this much.
MAX_READ = 1 << 20
# A shorter message is written together with its header.
MAX_JOINED = 1 << 16


class TooLong(Exception):
    pass


class Channel:
    def __init__(self, incoming: int, outgoing: int) -> None:
        self.incoming, self.outgoing = incoming, outgoing
        self.largest_sent = 0

    def send(self, message: bytes) -> None:
        self.largest_sent = max(self.largest_sent, len(message))
        header = len(message).to_bytes(HEADER, "big")
        for data in [header + message] if len(message) < MAX_JOINED else [header, message]:
            written = write(self.outgoing, data)
            while written < len(data):
                written += write(self.outgoing, memoryview(data)[written:])

    def receive(self, max_size: int | None = None) -> bytes | None:
        """Returns the next message, or None once the other side has ended."""
        header = read_up_to(self.incoming, HEADER)
        if len(header) < HEADER:
            return None
        length = int.from_bytes(header, "big")
        if max_size is not None and length > max_size:
            raise TooLong
        message = read_up_to(self.incoming, length)
        return message if len(message) == length else None


def read_up_to(descriptor: int, size: int) -> bytes:
    """The result is shorter only at the end of the file."""
    pieces = []
    while size and (piece := read(descriptor, min(size, MAX_READ))):
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def read_file(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    size = os.lseek(descriptor, 0, os.SEEK_END)
    os.lseek(descriptor, 0, os.SEEK_SET)
    content = read_up_to(descriptor, size)
    os.close(descriptor)
    return content


def take(descriptor: int) -> int:
    """Returns a copy of a standard descriptor, and puts /dev/null in its place."""
    nothing = os.open(os.devnull, os.O_RDWR)
    copy = os.dup(descriptor)
    os.dup2(nothing, descriptor)
    os.close(nothing)
    return copy
