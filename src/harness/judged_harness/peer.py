"""What both sides do: send requests, answer the other side's requests meanwhile, and keep track of handles."""

from __future__ import annotations

import _thread
import gc
import time
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, NoReturn, TypeVar
from weakref import ref

from . import graph, values
from .channel import Channel
from .errors import ErrorClasses
from .handles import Handle, Link, handle_class
from .objects import TaskObjects
from .values import KINDS, PLAIN_TYPES, Kind, Parts

# Reading ahead in an iterator stops after this many seconds.
MAX_READ_AHEAD_TIME = 0.002
T = TypeVar("T")
REPLIES = ("returned", "raised")
IMMUTABLE = frozenset([type(None), bool, int, float, str, bytes])


class Peer:
    channel: Channel

    def __init__(self, parity: int, objects: TaskObjects, errors: ErrorClasses) -> None:
        self.graph = graph.Graph(self, parity)
        self.objects, self.errors = objects, errors
        # The classes and functions that both sides have under the same name.
        self.named: dict[str, Any] = {f"{it.__module__}:{it.__qualname__}": it for it in PLAIN_TYPES}
        self.names = {id(it): name for name, it in self.named.items()}
        by_name = Kind("named", lambda value: [self.names[id(value)]], lambda parts: self.find_named(*parts))
        self.kinds = {**KINDS, **{it.tag: it for it in (by_name, *objects.kinds, *errors.kinds)}}
        self.kinds_by_class: dict[type, Kind | None] = {}
        self.handles: dict[int, ref[Handle]] = {}
        # The numbers of the handles that have been dropped since the last message.
        self.dropped: list[int] = []
        # Requests nest strictly, so only one thread may talk to the other side at a time.
        self.turn = _thread.RLock()
        # How many requests of either side are open, and how many this side has made.
        self.depth = self.requests = 0

    def receive(self) -> tuple[str, list[Any]]:
        raise NotImplementedError

    def perform(self, verb: str, operands: list[Any]) -> Any:
        """Carries out a request of the other side, and returns the result."""
        raise NotImplementedError

    def reraise(self, error: Any) -> NoReturn:
        """Raises an exception that came from the other side."""
        raise NotImplementedError

    def describe_handle(self, value: Any) -> Parts:
        """Returns the name of the object's class, and the special and ordinary methods that the other side can call."""
        raise NotImplementedError

    def copy(self, handle: Handle, depth: str) -> Any:
        return handle

    def find_named(self, name: str) -> Any:
        return self.named[name]

    def kind_of(self, value: Any) -> Kind | None:
        cls = type(value)
        if id(value) in self.names:
            return self.kinds["named"]
        if issubclass(cls, type):
            return self.errors.kind_of_class(value) or self.objects.kind_of_class(value)
        if issubclass(cls, BaseException):
            return self.errors.exception
        if kind := self.objects.kind_of(cls):
            return kind
        if cls not in self.kinds_by_class:
            self.kinds_by_class[cls] = values.kind_of(cls)
        kind = self.kinds_by_class[cls]
        # An array of records has no simple description of its items.
        return None if kind and kind.split is values.split_numpy and value.dtype.names else kind

    def handle(self, number: int, parts: Parts) -> Any:
        handle = self.handles[number]() if number in self.handles else None
        if handle is None:
            handle = object.__new__(handle_class(*parts))
            object.__setattr__(handle, "_judged_link", Link(self, number, f"an object of the class {parts[0]}"))
            self.handles[number] = ref(handle)
        return handle

    def call(self, target: Any, method: str | None, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return self.ask("call", target, method, len(keywords), *arguments, *keywords.values(), *keywords)

    def ask(self, verb: str, *operands: Any) -> Any:
        with self.turn:
            self.requests += 1
            self.send(verb, self.describe(operands, ()))
            return self.await_reply()

    def await_reply(self) -> Any:
        self.depth += 1
        try:
            word, reply = self.receive()
            while word not in REPLIES:
                self.answer(word, reply)
                word, reply = self.receive()
        finally:
            self.depth -= 1
        if word == "raised":
            self.reraise(reply[0])
        return reply[0]

    def answer(self, verb: str, operands: list[Any]) -> None:
        """Answers a request. It empties `operands`, so that the objects in it are no longer held."""
        self.depth += 1
        try:
            word, result = "returned", self.perform(verb, operands)
        except SystemExit:
            raise
        except BaseException as error:  # noqa: BLE001
            word, result = "raised", error
        self.depth -= 1
        draft = self.describe([result], operands)
        del result, operands[:]
        self.send(word, draft)

    def describe(self, items: Iterable[Any], operands: Iterable[Any]) -> graph.Draft:
        # A large argument is not searched for changes at each of what may be many callbacks.
        return without_gc(self.graph.describe, items, operands if self.depth and self.graph.is_large() else None)

    def read(self, message: bytes) -> tuple[str, list[Any]]:
        # An object's `__hash__` may send a request, which must not release the objects that are being built.
        self.depth += 1
        try:
            return without_gc(self.graph.read, message)
        finally:
            self.depth -= 1

    def send(self, word: str, draft: graph.Draft) -> None:
        released = [] if self.depth else self.graph.release_unused(is_between_calls=word in REPLIES)
        while self.dropped:
            number = self.dropped.pop()
            if number in self.handles and self.handles[number]() is None:
                del self.handles[number]
                released.append(number)
        self.channel.send(graph.write(word, draft, released))

    def next_items(self, iterator: Any, wanted: int) -> tuple[tuple[Any, ...], BaseException | None]:
        """Returns the next items, and the error that ended them. It stops early where reading ahead could be noticed."""
        items, requests, end = [], self.requests, time.perf_counter() + MAX_READ_AHEAD_TIME
        try:
            while True:
                items.append(item := next(iterator))
                is_fixed = type(item) in IMMUTABLE or (type(item) is tuple and IMMUTABLE.issuperset(map(type, item)))
                if len(items) >= wanted or not is_fixed or self.requests != requests or time.perf_counter() > end:
                    return tuple(items), None
        except Exception as error:  # noqa: BLE001
            return tuple(items), error


def without_gc(function: Callable[..., T], *arguments: Any) -> T:
    """A large value makes many objects and no garbage, and the collector would take most of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return function(*arguments)
    finally:
        if was_enabled:
            gc.enable()


def split_call(operands: list[Any]) -> tuple[Any, str | None, list[Any], dict[str, Any]]:
    """Undoes `Peer.call`, and returns the target, the method, the arguments and the keywords."""
    target, method, count, *rest = operands
    if not count:
        return target, method, rest, {}
    return target, method, rest[: -2 * count], dict(zip(rest[-count:], rest[-2 * count : -count]))


def import_named(name: str) -> Any:
    """Returns the object that a name such as `builtins:str.lower` stands for."""
    module, _, path = name.partition(":")
    found: Any = import_module(module)
    for attribute in path.split(".") if path else ():
        found = getattr(found, attribute)
    return found
