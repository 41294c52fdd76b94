"""Turns values into messages and back, and keeps the copies of mutable objects on both sides equal.

A message is JSON: a word, a list of items, a list of nodes, and the numbers that the sender no longer needs. An item is
a scalar, or `[NUMBER]` for any other object. A node is `[NUMBER, TAG, ITEMS]`. The nodes are a flat list, so a value
can have any depth, and objects can be shared or form cycles.

A mutable object that has crossed stays *shared* while both sides hold it. Each message then carries its changes.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from itertools import count
from operator import is_
from typing import Any, Protocol

from .handles import Handle
from .values import KINDS, Kind, Parts

SCALARS = frozenset([type(None), bool, float, str])
SCALARS_AND_INT = SCALARS | {int}
# An integer of this size or more is a node.
LONG = 1 << 256
# Every message compares the shared objects with their snapshots. If there are more than this between two calls, they
# all stop being shared, so that many calls do not take quadratic time.
MAX_SHARED_OBJECTS, MAX_SHARED_PARTS = 1_000, 50_000
ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))
DECODER = json.JSONDecoder()
HANDLE = "handle"
PLAIN_KINDS = {it: KINDS[it.__name__] for it in (list, tuple, dict, set)}
REFERENCES: Any = getattr(sys, "getrefcount", None)

Draft = tuple[list[Any], list[Any]]


class Side(Protocol):
    """What differs between the two sides."""

    kinds: dict[str, Kind]

    def kind_of(self, value: Any) -> Kind | None:
        """Returns None for an object that crosses as a handle."""

    def describe_handle(self, value: Any) -> Parts: ...

    def handle(self, number: int, parts: Parts) -> Any: ...


class Graph:
    def __init__(self, side: Side, parity: int) -> None:
        self.side = side
        # One side gives out even numbers, and the other odd numbers.
        self.parity, self.new_numbers = parity, count(2 + parity, 2)
        self.shared: dict[int, Any] = {}
        # Each shared object's kind, and its parts when it last crossed.
        self.snapshots: dict[int, tuple[Kind, Parts]] = {}
        # This side's objects to which the other side has a handle.
        self.exported: dict[int, Any] = {}
        # The number of each shared or exported object, by its id.
        self.numbers: dict[int, int] = {}

    def export(self, value: Any) -> None:
        """Makes the object cross as a handle from now on, whatever its type."""
        if id(value) not in self.numbers:
            number = self.numbers[id(value)] = next(self.new_numbers)
            self.exported[number] = value

    def is_large(self) -> bool:
        if len(self.shared) > MAX_SHARED_OBJECTS:
            return True
        return sum([len(parts) for _, parts in self.snapshots.values()]) > MAX_SHARED_PARTS

    def describe(self, values: Iterable[Any], within: Iterable[Any] | None) -> Draft:
        """Returns the items for the values, and the nodes that are new or have changed.

        With `within`, it looks for changes only in those objects and in the values, and in what they refer to.
        """
        side, numbers, shared, snapshots = self.side, self.numbers, self.shared, self.snapshots
        seen: dict[int, list[int]] = {}
        queue: list[tuple[int, Any]] = []
        is_deep = within is not None

        def item(value: Any) -> Any:
            kind = type(value)
            if kind in SCALARS or (kind is int and -LONG < value < LONG):
                return value
            key = id(value)
            if key in seen:
                return seen[key]
            number = numbers.get(key)
            if number is None and kind is not list and issubclass(kind, Handle):
                return [value._judged_link.number]
            # Unless the search is deep, the shared objects that have changed are in the queue already.
            if number not in shared or is_deep:
                number = number or next(self.new_numbers)
                queue.append((number, value))
            reference = seen[key] = [number]
            return reference

        for number, (kind, snapshot) in () if is_deep else snapshots.items():
            value = shared[number]
            parts = value if type(value) is list else kind.split(value)
            if len(parts) != len(snapshot) or not all(map(is_, parts, snapshot)):
                queue.append((number, value))
        roots, nodes = list(map(item, values)), []
        for value in within or ():
            item(value)
        for number, value in queue:
            if number in snapshots:
                kind, snapshot = snapshots[number]
                parts = kind.split(value)
                if not differ(parts, snapshot):
                    for part in parts if is_deep and not are_scalars(parts) else ():
                        item(part)
                    continue
            elif number in shared:
                # The object is still being filled by an earlier message.
                continue
            else:
                found = None if number in self.exported else PLAIN_KINDS.get(type(value)) or side.kind_of(value)
                if found is None:
                    numbers[id(value)], self.exported[number] = number, value
                    nodes.append([number, HANDLE, side.describe_handle(value)])
                    continue
                kind, parts = found, found.split(value)
            if kind.fill:
                numbers[id(value)], shared[number], snapshots[number] = number, value, (kind, parts)
            nodes.append([number, kind.tag, parts if len(parts) > 8 and are_scalars(parts) else list(map(item, parts))])
        return roots, nodes

    def release_unused(self, is_between_calls: bool) -> list[int]:
        """Stops sharing the objects that only this table still holds, and returns their numbers.

        An object comes before its parts in the table, so releasing it usually frees its parts in the same pass.
        """
        shared, numbers, snapshots, released = self.shared, self.numbers, self.snapshots, []
        for number in list(shared) if REFERENCES else ():
            if REFERENCES(shared[number]) <= 2:
                del numbers[id(shared.pop(number))], snapshots[number]
                released.append(number)
        # PyPy does not count references, so there an object is shared only during a call.
        if shared and is_between_calls and (not REFERENCES or self.is_large()):
            released += shared
            for number in list(shared):
                self.forget(number)
        return released

    def forget(self, number: int) -> None:
        if number in self.shared:
            del self.numbers[id(self.shared.pop(number))]
            self.snapshots.pop(number, None)
        elif number in self.exported:
            del self.numbers[id(self.exported.pop(number))]

    def read(self, message: bytes) -> tuple[str, list[Any]]:
        """Returns a message's word and values, after applying its changes. A malformed message raises an error."""
        word, roots, nodes, released = decode(message)
        objects = Builder(self, nodes).run() if nodes else {}
        values = [it if type(it) in SCALARS_AND_INT else self.find(objects, *it) for it in roots]
        for number in released:
            self.forget(number)
        return word, values

    def find(self, objects: dict[int, Any], number: int) -> Any:
        if number in objects:
            return objects[number]
        return self.shared[number] if number in self.shared else self.exported[number]


class Builder:
    """Builds the objects of one message."""

    def __init__(self, graph: Graph, nodes: list[Any]) -> None:
        self.graph, self.nodes = graph, nodes
        self.objects: dict[int, Any] = {}
        # The immutable objects that have not been built yet.
        self.unbuilt: dict[int, tuple[Kind, Parts]] = {}

    def run(self) -> dict[int, Any]:
        graph, side, mutable = self.graph, self.graph.side, []
        for number, tag, items in self.nodes:
            is_new = number not in graph.shared
            if type(items) is not list or (is_new and number % 2 == graph.parity):
                raise ValueError("a node is malformed")
            if is_new and tag == "list" and SCALARS_AND_INT.issuperset(map(type, items)):
                # This is by far the most common node.
                graph.shared[number], graph.snapshots[number] = items, (PLAIN_KINDS[list], items.copy())
                graph.numbers[id(items)] = number
            elif tag == HANDLE:
                self.objects[number] = side.handle(number, items)
            elif (kind := side.kinds[tag]).fill is None:
                self.unbuilt[number] = kind, items
            elif is_new or graph.snapshots.pop(number)[0] is kind:
                mutable.append((number, kind, items, is_new))
            else:
                raise ValueError("an object has changed its type")
        if mutable:
            self.fill(mutable)
        while self.unbuilt:
            self.build(self.unbuilt.popitem())
        return self.objects

    def fill(self, mutable: list[tuple[int, Kind, Parts, bool]]) -> None:
        graph = self.graph
        # Every mutable object exists before any is filled, so that they can refer to each other.
        for number, kind, items, is_new in mutable:
            if is_new:
                value = graph.shared[number] = kind.build(self.parts(items[: kind.head]))
                graph.numbers[id(value)] = number
        # An object's hash may depend on its parts, which come later in the message.
        mutable.reverse()
        for hashes in (False, True):
            for number, kind, items, _ in mutable:
                if kind.hashes is hashes and kind.fill:
                    kind.fill(value := graph.shared[number], self.parts(items))
                    graph.snapshots[number] = kind, kind.split(value)

    def parts(self, items: Any) -> Parts:
        if SCALARS_AND_INT.issuperset(map(type, items)):
            return items  # type: ignore[no-any-return]
        return [it if type(it) in SCALARS_AND_INT else self.get(*it) for it in items]

    def get(self, number: int) -> Any:
        if number in self.unbuilt:
            self.build((number, self.unbuilt.pop(number)))
        return self.graph.find(self.objects, number)

    def build(self, first: tuple[int, tuple[Kind, Parts]]) -> None:
        """Builds an immutable object after the immutable objects in it. It does not recurse, so any depth works."""
        unbuilt = self.unbuilt
        stack = [(*first, iter(first[1][1]))]
        while stack:
            number, (kind, items), rest = stack[-1]
            for it in rest:
                if type(it) is list and it[0] in unbuilt:
                    node = unbuilt.pop(it[0])
                    stack.append((it[0], node, iter(node[1])))
                    break
            else:
                self.objects[number] = kind.build(self.parts(items))
                stack.pop()


def decode(message: bytes) -> Any:
    return DECODER.raw_decode(message.decode("utf-8", "surrogatepass"))[0]


def write(word: str, draft: Draft, released: list[int]) -> bytes:
    return ENCODER.encode([word, *draft, released]).encode("utf-8", "surrogatepass")


def are_scalars(parts: Parts) -> bool:
    kinds = set(map(type, parts))
    if kinds <= SCALARS:
        return True
    numbers = parts if len(kinds) == 1 else [part for part in parts if type(part) is int]
    return kinds <= SCALARS_AND_INT and min(numbers) > -LONG and max(numbers) < LONG


def differ(parts: Parts, snapshot: Parts) -> bool:
    """Compares by identity, because `==` can run any code, and takes 1 for True. Equal strings are the same too."""
    if len(parts) != len(snapshot):
        return True
    if all(map(is_, parts, snapshot)):
        return False
    return not all(a is b or (type(a) is type(b) is str and a == b) for a, b in zip(parts, snapshot))
