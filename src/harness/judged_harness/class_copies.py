"""The candidate's side of the task's classes: it builds a copy of each class that the tests describe."""

from __future__ import annotations

import enum
import marshal
from collections import namedtuple
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

from .objects import TaskObjects
from .values import Parts

# This sends a request to the tests.
Ask = Callable[..., Any]


class ForwardedAttribute:
    """An attribute of a class that stays with the tests."""

    def __init__(self, ask: Ask, owner: type, name: str) -> None:
        self.ask, self.owner, self.name = ask, owner, name

    def __get__(self, instance: Any, _: Any = None) -> Any:
        return self.ask("read member", self.owner, self.name, instance)


class ForwardedProperty(ForwardedAttribute):
    def __get__(self, instance: Any, _: Any = None) -> Any:
        return self if instance is None else super().__get__(instance)

    def __set__(self, instance: Any, value: Any) -> None:
        self.ask("write member", self.owner, self.name, instance, value)


class ForwardedMethod(ForwardedAttribute):
    def __get__(self, instance: Any, _: Any = None) -> Any:
        def method(*arguments: Any, **keywords: Any) -> Any:
            operands = [len(keywords), instance, *arguments, *keywords.values(), *keywords]
            return self.ask("call member", self.owner, self.name, *operands)

        return method


FORWARDED = {"attribute": ForwardedAttribute, "property": ForwardedProperty, "method": ForwardedMethod}


class ClassCopies(TaskObjects):
    def __init__(self, ask: Ask, namespace: dict[str, Any]) -> None:
        super().__init__()
        self.ask, self.namespace = ask, namespace
        # The tests take these names from the candidate, so the candidate's classes of these names are its own.
        self.own_names: list[str] = []
        self.keys: dict[type, str] = {}
        # For each name, the key of the task's class that the candidate's class of that name stands for.
        self.replaceable: dict[str, str] = {}
        self.in_use: dict[str, type] = {}

    def key_of(self, cls: type) -> str | None:
        for base in cls.__mro__:
            if base in self.keys:
                return self.keys[base]
            if base.__module__ == "solution" and base.__name__ in self.replaceable:
                return self.replaceable[base.__name__]
        return None

    def is_shared(self, cls: type) -> bool:
        return bool(self.keys) and self.key_of(cls) is not None

    def describe_class(self, cls: type) -> Parts:
        return [self.key_of(cls)]

    def find_class(self, parts: Parts) -> type:
        key = parts[0]
        if len(parts) > 1:
            _, name, is_replaceable, form, *details = parts
            build = {"enum": enum_copy, "named tuple": named_tuple_copy, "class": self.class_copy}[form]
            self.classes[key] = copy = build(name, *details)  # type: ignore[operator]
            self.keys[copy] = key
            if is_replaceable and name not in self.own_names:
                self.replaceable[name] = key
            if name not in self.namespace or self.namespace[name] in list(self.keys):
                self.namespace[name] = copy
        return self.class_in_use(key)

    def class_in_use(self, key: str) -> type:
        """Returns the candidate's own class that stands for the task's class, or else the copy."""
        copy = self.classes[key]
        own = self.namespace.get(copy.__name__)
        if own is copy or not isinstance(own, type) or own in self.keys or self.key_of(own) != key:
            return copy
        if key not in self.in_use:
            is_whole = issubclass(copy, (enum.Enum, tuple)) or set(dir(copy)) <= {*dir(own), "__dict__", "__weakref__"}
            self.in_use[key] = own if is_whole else type(copy.__name__, (own, copy), {"__module__": "solution"})
        return self.in_use[key]

    def class_copy(self, name: str, bases: tuple[type, ...], *members: tuple[Any, ...]) -> type:
        copy = type(name, bases, {"__module__": "solution"})
        for form, member, *details in members:
            if form == "constant":
                setattr(copy, member, *details)
            elif form == "code":
                code, defaults, keyword_defaults = (marshal.loads(bytes.fromhex(it)) for it in details)
                closure = tuple(CellType(copy) for _ in code.co_freevars)
                function = FunctionType(code, {name: copy, "__builtins__": __builtins__}, member, defaults, closure)
                function.__kwdefaults__ = keyword_defaults
                setattr(copy, member, function)
            else:
                setattr(copy, member, FORWARDED[form](self.ask, copy, member))
        return copy


def enum_copy(name: str, base: str, mixin: type | None, members: tuple[tuple[str, Any], ...]) -> Any:
    base_class = getattr(enum, base)
    return base_class(name, members, module="solution", type=None if issubclass(base_class, (int, str)) else mixin)


def named_tuple_copy(name: str, fields: str, defaults: tuple[Any, ...] | None) -> Any:
    return namedtuple(name, fields, defaults=defaults, module="solution")
