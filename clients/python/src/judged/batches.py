"""Splits items into requests of a size that the daemon takes. Each distinct task is sent once in a request."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from .transport import to_json
from .types import Item, Json

MAX_BYTES, MAX_ITEMS = 32 << 20, 10_000


def requests(items: Mapping[int, Item], options: Json) -> Iterator[tuple[list[int], bytes]]:
    """Yields the keys of the items in each request, and its body."""
    keys: list[int] = []
    texts: list[str] = []
    positions: dict[str, int] = {}
    # The items of a batch often hold the very same row, which is slow to encode.
    encoded: dict[int, str] = {}
    size = 0

    def body() -> bytes:
        return f'{{"tasks":[{",".join(positions)}],"items":[{",".join(texts)}],{to_json(options)[1:]}'.encode()

    for key, item in items.items():
        task = item.get("task")
        if id(task) not in encoded:
            encoded[id(task)] = to_json(task)
        row, code = encoded[id(task)], to_json({**item, "task": 0})
        if keys and (size + len(code) + len(row) * (row not in positions) > MAX_BYTES or len(keys) == MAX_ITEMS):
            yield keys, body()
            keys, texts, positions, size = [], [], {}, 0
        size += len(code) + len(row) * (row not in positions)
        keys.append(key)
        texts.append(to_json({**item, "task": positions.setdefault(row, len(positions))}))
    if keys:
        yield keys, body()
