"""A handle stands for an object that stays on the other side. Using the handle sends a request to that side.

No comparison is ever sent. A handle equals only itself, and `in` iterates over it on this side.
"""

from __future__ import annotations

import re
import types
from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .peer import Peer

UNARY = "len bool str repr int float index neg abs invert iter reversed enter"
BINARY = "add sub mul matmul truediv floordiv mod and or xor"
WITH_ARGUMENTS = "getitem setitem delitem format"
# The special methods that a handle can have, without their underscores.
SPECIALS = f"{UNARY} {BINARY} {WITH_ARGUMENTS} call next exit contains".split()
READABLE_DUNDERS = frozenset(["__name__", "__qualname__", "__dict__", "__wrapped__"])
# With these methods of strings, sets and tables, tests compare a result with an expected value. An object that only
# pretends to be such a value would see the expected value, and could give any reply.
COMPARING_METHODS = frozenset(
    [
        "startswith",
        "endswith",
        "find",
        "rfind",
        "index",
        "rindex",
        "count",
        "issubset",
        "issuperset",
        "isdisjoint",
        "difference",
        "symmetric_difference",
        "intersection",
        "union",
        "equals",
        "compare",
    ]
)
# On the tests' side, this has those methods and the methods of the task's classes.
GUARDED: set[str] = set()
# A handle may claim to be an instance of one of these.
CLAIMABLE: dict[str, type] = {it.__name__: it for it in (types.GeneratorType, re.Match, map, filter, zip, enumerate)}
# An iterator is read one item at a time up to this many items. After that it is read ahead by a quarter.
EXACT_ITEMS, MAX_READ_AHEAD = 256, 4_096


class Link:
    """What a handle knows. It is kept apart from the handle, whose own attributes are those of the other object."""

    __slots__ = ("ahead", "is_instance", "label", "number", "peer", "taken")

    def __init__(self, peer: Peer, number: int, label: str) -> None:
        self.peer, self.number, self.label = peer, number, label
        # Whether the tests have made the object themselves, by calling a class.
        self.is_instance = False
        self.taken = 0
        self.ahead: deque[Any] = deque()


class Handle:
    __slots__ = ("__weakref__", "_judged_link")
    _judged_link: Link
    _judged_methods: frozenset[str] = frozenset()

    def __getattr__(self, name: str) -> Any:
        link = self._judged_link
        if name.startswith("__") and name not in READABLE_DUNDERS:
            raise AttributeError(f"the attribute {name} of {link.label} is not available in another process")
        if name in GUARDED and not link.is_instance:
            if could_pose_as_method(name, found := link.peer.ask("getattr", self, name)):
                raise AttributeError(f"the method {name} may compare, so it needs a value, and {link.label} is not one")
            return found
        if name not in self._judged_methods:
            return link.peer.ask("getattr", self, name)

        def method(*arguments: Any, **keywords: Any) -> Any:
            return link.peer.call(self, name, arguments, keywords)

        method.__name__ = method.__qualname__ = name
        return method

    def __setattr__(self, name: str, value: Any) -> None:
        self._judged_link.peer.ask("setattr", self, name, value)

    def __delattr__(self, name: str) -> None:
        self._judged_link.peer.ask("delattr", self, name)

    def __instancecheck__(self, other: Any) -> bool:
        return is_handle(other) and bool(self._judged_link.peer.ask("isinstance", other, self))

    def __subclasscheck__(self, other: Any) -> bool:
        return is_handle(other) and bool(self._judged_link.peer.ask("issubclass", other, self))

    def __mro_entries__(self, _: Any) -> Any:
        raise TypeError(f"a class cannot inherit from {self._judged_link.label}, which is in another process")

    def __copy__(self) -> Any:
        return self._judged_link.peer.copy(self, "copy")

    def __deepcopy__(self, _: Any) -> Any:
        return self._judged_link.peer.copy(self, "deepcopy")

    def __repr__(self) -> str:
        return f"<{self._judged_link.label}>"

    def __del__(self) -> None:
        self._judged_link.peer.dropped.append(self._judged_link.number)


def is_handle(value: Any) -> bool:
    return issubclass(type(value), Handle)


def could_pose_as_method(name: str, value: Any) -> bool:
    """Whether an attribute from the other side must be refused, because tests would take it for a trusted method."""
    return name in GUARDED and issubclass(type(value), (Handle, type)) and callable(value)


def contains(self: Handle, item: Any) -> bool:
    """Only an object that the tests have made themselves is asked, and only if it cannot be iterated over."""
    link = self._judged_link
    if link.is_instance and not hasattr(type(self), "__iter__"):
        return bool(link.peer.ask("special", self, "contains", item))
    return any(it is item or it == item for it in self)  # type: ignore[attr-defined]


def forward(name: str) -> Callable[..., Any]:
    def method(self: Handle, *arguments: Any) -> Any:
        # `abs(result - expected) < 1e-9` is a comparison too, so an operator needs a handle on both sides.
        if name in BINARY.split() and not is_handle(arguments[0]):
            return NotImplemented
        return self._judged_link.peer.ask("special", self, name, *arguments)

    return method


def call(self: Handle, /, *arguments: Any, **keywords: Any) -> Any:
    return self._judged_link.peer.call(self, None, arguments, keywords)


def next_item(self: Handle) -> Any:
    link = self._judged_link
    if not link.ahead:
        wanted = 1 if link.taken < EXACT_ITEMS else min(link.taken // 4, MAX_READ_AHEAD)
        items, error = link.peer.ask("next", self, wanted)
        link.ahead.extend((item, None) for item in items)
        link.ahead.extend([(None, error)] if error is not None else [])
    item, error = link.ahead.popleft()
    link.taken += 1
    if error is not None:
        if issubclass(type(error), StopIteration):
            raise StopIteration(*error.args)
        link.peer.reraise(error)
    return item


def exit_context(self: Handle, kind: Any, error: Any, _: Any) -> bool:
    """A context manager cannot hide a failed assertion, and is not shown one, because it may quote a value."""
    is_failure = error is not None and (isinstance(error, AssertionError) or not isinstance(error, Exception))
    shown = (AssertionError, AssertionError()) if is_failure else (kind, error)
    return bool(self._judged_link.peer.ask("special", self, "exit", *shown, None)) and not is_failure


def iterate_self(self: Handle) -> Iterator[Any]:
    return self


@lru_cache(maxsize=256)
def handle_class(name: str, specials: str, methods: str) -> type[Handle]:
    """Returns the class for handles to objects that have these special methods and these ordinary methods."""
    own = {"call": call, "next": next_item, "exit": exit_context, "contains": contains}
    names = [it for it in specials.split() if it in SPECIALS]
    members: dict[str, Any] = {f"__{it}__": own.get(it) or forward(it) for it in names}
    if name in CLAIMABLE:
        members["__class__"] = property(lambda _: CLAIMABLE[name])
    if "next" in names and "iter" not in names:
        members["__iter__"] = iterate_self
    return type(name, (Handle,), {**members, "__slots__": (), "_judged_methods": frozenset(methods.split())})


def specials_of(cls: type) -> list[str]:
    """Returns the special methods of a class, except those that it only inherits from `object`."""
    defined = {name for base in cls.__mro__[:-1] for name, it in vars(base).items() if it is not None}
    return [name for name in SPECIALS if f"__{name}__" in defined]
