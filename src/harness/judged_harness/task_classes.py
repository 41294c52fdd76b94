"""The tests' side of the task's classes: which of them the candidate gets, and how much of each.

A class may hold a reference solution or an expected value. So only code that plainly stores or compares attributes is
copied. Any other method stays here, and the candidate can call it only if the class is *open*: if the prompt defines
the class, or the tests have passed it or one of its objects.
"""

from __future__ import annotations

import builtins
import marshal
from enum import Enum
from types import FunctionType, MemberDescriptorType
from typing import Any

from .errors import is_error_class
from .objects import TaskObjects, is_named_tuple
from .values import Parts

TASK_MODULES = ("helpers", "__main__")
COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__", "__hash__")
METHODS = (FunctionType, staticmethod, classmethod)
NOT_FORWARDED = ("__new__", "__del__", "__getattribute__", "__setattr__", "__delattr__", "__init_subclass__")
HARMLESS_CONSTANTS = (None, True, False, 0, 1, -1, "", ())
# What the constructor of a class that only holds data may name, apart from the attributes that it sets.
EMPTY_CONTAINERS = ("list", "dict", "set", "super")


class TaskClasses(TaskObjects):
    def __init__(self, namespace: dict[str, Any]) -> None:
        super().__init__()
        self.namespace = namespace
        self.keys: dict[type, str] = {}
        self.open: set[type] = set()
        # The classes whose constructor the candidate may call, although they are not open.
        self.constructible: set[type] = set()
        # The classes that are being offered by name. Sending one of them does not open it.
        self.offering: list[type] = []
        self.offered: set[type] = set()
        self.size_when_offered = 0

    def is_shared(self, cls: type) -> bool:
        if cls in self.keys:
            return True
        # An object that can be called is a callback, which must give the candidate nothing but the call.
        if cls.__module__ not in TASK_MODULES or any("__call__" in vars(base) for base in cls.__mro__):
            return False
        others = [base for base in cls.__mro__ if base.__module__ not in (*TASK_MODULES, "abc", "typing")]
        return others == [object] or issubclass(cls, Enum) or is_named_tuple(cls)

    def top_level(self) -> dict[str, type]:
        found = {name: it for name, it in self.namespace.items() if issubclass(type(it), type)}
        return {name: it for name, it in found.items() if it.__module__ in TASK_MODULES}

    def to_offer(self) -> dict[str, type]:
        """Returns the classes that the candidate can use by name, and has not been offered yet."""
        if len(self.namespace) == self.size_when_offered:
            return {}
        self.size_when_offered = len(self.namespace)
        found = {name: it for name, it in self.top_level().items() if it not in self.offered and self.may_offer(it)}
        self.offered.update(found.values())
        self.offering = [base for cls in found.values() for base in cls.__mro__]
        return found

    def may_offer(self, cls: type) -> bool:
        if is_error_class(cls):
            return True
        if not self.is_shared(cls):
            return False
        return (
            cls in self.open | self.constructible
            or is_named_tuple(cls)
            or issubclass(cls, Enum)
            or only_stores(cls.__init__)
        )

    def describe_class(self, cls: type) -> Parts:
        if cls not in self.offering:
            self.open.update(cls.__mro__)
        if cls in self.keys:
            return [self.keys[cls]]
        key = self.keys[cls] = f"{cls.__name__} {len(self.keys)}"
        self.classes[key] = cls
        # If the candidate defines a class of this name, that class stands for this one, unless the tests may be
        # interested in its methods.
        is_replaceable = cls in self.open or not methods_of(cls)
        if issubclass(cls, Enum):
            members = tuple((name, it.value) for name, it in cls.__members__.items())
            base = next(it.__name__ for it in cls.__mro__ if it.__module__ == "enum")
            mixin = next((it for it in (int, str) if issubclass(cls, it)), None)
            return [key, cls.__name__, True, "enum", base, mixin, members]
        if is_named_tuple(cls):
            return [key, cls.__name__, True, "named tuple", " ".join(cls._fields), cls.__new__.__defaults__]  # type: ignore[attr-defined]
        bases = tuple(base for base in cls.__bases__ if self.is_shared(base))
        return [
            key,
            cls.__name__,
            is_replaceable,
            "class",
            bases,
            *(describe_member(*it) for it in members_of(cls).items()),
        ]

    def find_class(self, parts: Parts) -> type:
        (key,) = parts
        return self.classes[key]

    def member(self, cls: type, name: str, instance: Any) -> Any:
        """Returns a method or an attribute that the candidate's copy of a class lacks, as the class holds it."""
        is_allowed = cls in self.open or (cls in self.constructible and name == "__init__")
        if not is_allowed or name not in members_of(cls):
            raise AttributeError(f"{name} belongs to the tests, which have not passed an object of this class")
        if instance is not None and not issubclass(type(instance), cls):
            raise TypeError(f"{name} needs an object of the class {cls.__name__}")
        return vars(cls)[name]

    def use_member(self, cls: type, name: str, instance: Any) -> Any:
        found = self.member(cls, name, instance)
        return found.__get__(instance, cls) if hasattr(type(found), "__get__") else found


def methods_of(cls: type) -> list[str]:
    """Returns the public methods that the task has written for a class."""
    own = [base for base in cls.__mro__ if base.__module__ in TASK_MODULES]
    return [name for base in own for name, it in vars(base).items() if name[0] != "_" and isinstance(it, METHODS)]


def members_of(cls: type) -> dict[str, Any]:
    """Returns the methods and attributes that the candidate's copy of the class has."""

    def is_wanted(name: str, value: Any) -> bool:
        if name.startswith(("__", "_abc_")):
            return name not in NOT_FORWARDED and (type(value) is FunctionType or name == "__hash__")
        return type(value) is not MemberDescriptorType

    return {name: value for name, value in vars(cls).items() if is_wanted(name, value)}


def describe_member(name: str, value: Any) -> tuple[Any, ...]:
    """Describes one member, as a constant, as code to copy, or as a method or an attribute that stays here."""
    if is_harmless(value):
        return "constant", name, value
    if (name == "__init__" and only_stores(value)) or (name in COMPARISONS and only_compares(value)):
        defaults = [marshal.dumps(it).hex() for it in (value.__defaults__, value.__kwdefaults__)]
        return "code", name, marshal.dumps(value.__code__).hex(), *defaults
    if isinstance(value, METHODS):
        return "method", name
    return "property" if isinstance(value, property) else "attribute", name


def is_harmless(constant: Any) -> bool:
    return any(type(constant) is type(it) and constant == it for it in HARMLESS_CONSTANTS)


def global_names(function: Any) -> list[str] | None:
    """Returns the global names that a function uses, or None if it may hold a secret or cannot be copied."""
    import dis

    if type(function) is not FunctionType or function.__code__.co_freevars not in ((), ("__class__",)):
        return None
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    constants = [it for it in function.__code__.co_consts if it is not function.__doc__]
    if not all(map(is_harmless, constants)) or not all(is_plain(it) for it in defaults):
        return None
    steps = list(dis.get_instructions(function))
    if any(step.opname == "FOR_ITER" or step.opname.startswith(("JUMP_BACKWARD", "IMPORT")) for step in steps):
        return None
    return [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]


def is_plain(default: Any) -> bool:
    return type(default) in (type(None), bool, int, float, str) or (
        type(default) in (list, dict, tuple) and not default
    )


def only_stores(constructor: Any) -> bool:
    names = global_names(constructor)
    return names is not None and all(name in EMPTY_CONTAINERS for name in names)


def only_compares(method: Any) -> bool:
    names = global_names(method)
    if names is None:
        return False
    own_class = method.__qualname__.split(".")[-2:-1]
    return all(name in own_class or (hasattr(builtins, name) and name not in method.__globals__) for name in names)
