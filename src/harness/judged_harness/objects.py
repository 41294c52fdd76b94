"""How the objects of the task's own classes cross: by value, as their class and their attributes.

The tests describe each class once (`task_classes`), and the candidate's side builds a copy of it (`class_copies`).
After that, both sides refer to the class by a key.
"""

from __future__ import annotations

import copyreg
from enum import Enum
from functools import lru_cache
from types import MemberDescriptorType
from typing import Any

from .values import Kind, Parts, attribute_pairs, named_tuple


class TaskObjects:
    def __init__(self) -> None:
        self.classes: dict[str, type] = {}
        self.of_class = Kind("class", self.describe_class, self.find_class)
        self.object = Kind(
            "object",
            lambda value: [type(value), *attributes(value, {})],
            self.empty_object,
            lambda value, parts: set_attributes(value, parts[1:]),
            head=1,
        )
        self.enum_member = Kind("enum member", lambda value: [type(value), value.value], self.find_member)
        self.named_tuple = Kind("named tuple", self.split_named_tuple, self.build_named_tuple)
        self.kinds = [self.of_class, self.object, self.enum_member, self.named_tuple]

    def is_shared(self, cls: type) -> bool:
        """Whether the class is one of the task's, or stands for one."""
        raise NotImplementedError

    def describe_class(self, cls: type) -> Parts:
        raise NotImplementedError

    def find_class(self, parts: Parts) -> type:
        raise NotImplementedError

    def kind_of_class(self, cls: type) -> Kind | None:
        return self.of_class if self.is_shared(cls) else None

    def kind_of(self, cls: type) -> Kind | None:
        if is_named_tuple(cls):
            return self.named_tuple
        if not self.is_shared(cls):
            return None
        return self.enum_member if issubclass(cls, Enum) else self.object

    def checked(self, cls: Any) -> Any:
        if not issubclass(type(cls), type) or not self.is_shared(cls):
            raise ValueError("an object's class is not one of the task's")
        return cls

    def empty_object(self, parts: Parts) -> Any:
        return object.__new__(self.checked(parts[0]))

    def find_member(self, parts: Parts) -> Any:
        if not issubclass(self.checked(parts[0]), Enum):
            raise TypeError("a member's class is not an enum")
        return parts[0](parts[1])

    def split_named_tuple(self, value: Any) -> Parts:
        cls = type(value)
        return [cls if self.is_shared(cls) else cls.__name__, " ".join(cls._fields), *value]

    def build_named_tuple(self, parts: Parts) -> Any:
        cls, fields, *items = parts
        attribute_pairs([*fields.split(), *items])
        return tuple.__new__(named_tuple(cls, fields) if type(cls) is str else self.checked(cls), items)


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


@lru_cache(maxsize=256)
def slots_of(cls: type) -> list[str]:
    return copyreg._slotnames(cls)  # type: ignore[attr-defined,no-any-return]


def attributes(value: Any, more: dict[str, Any]) -> Parts:
    """Returns the names of an object's attributes, followed by their values."""
    found = getattr(value, "__dict__", more)
    if (slots := slots_of(type(value))) or more:  # type: ignore[arg-type]
        found = {**found, **{name: getattr(value, name) for name in slots if hasattr(value, name)}, **more}
    return [*found, *found.values()]


def set_attributes(value: Any, parts: Parts) -> None:
    """Replaces an object's attributes, without running any code of its class.

    An attribute cannot hide a method. Otherwise the candidate could put its own code in place of one that compares.
    """
    cls, own = type(value), getattr(value, "__dict__", None)
    slots, methods = special_members(cls)  # type: ignore[arg-type]
    if own:
        for name in [name for name in own if name not in methods and not name.startswith("__")]:
            del own[name]
    for name in slots_of(cls):  # type: ignore[arg-type]
        if hasattr(value, name):
            object.__delattr__(value, name)
    for name, item in attribute_pairs(parts):
        if name in slots:
            slots[name].__set__(value, item)
        elif own is not None and name not in methods and not name.startswith("__"):
            own[name] = item


@lru_cache(maxsize=256)
def special_members(cls: type) -> tuple[dict[str, Any], set[str]]:
    """Returns the descriptors of a class's slots, and the names of its methods."""
    members = {name: it for base in reversed(cls.__mro__) for name, it in vars(base).items()}
    slots = {name: it for name, it in members.items() if type(it) is MemberDescriptorType}
    return slots, {name for name, it in members.items() if callable(it) or isinstance(it, (classmethod, staticmethod))}
