"""How exceptions and their classes cross. Building an exception runs no code of its class."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from types import TracebackType
from typing import Any, NoReturn

from .objects import attributes, set_attributes
from .values import Kind, Parts

# The modules in which the task and the candidate define their own classes. Such a class is found by its name alone.
OWN_MODULES = ("solution", "helpers", "__main__")
TEXT = "_judged_text"


class TooSlow(Exception):
    """The candidate has gone over the time limit of a single test."""


class ErrorClasses:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace
        # The classes that stand in for those that only the other side has.
        self.mirrors: dict[tuple[object, ...], type] = {}
        self.of_class = Kind("exception class", describe_class, self.find_class)
        self.exception = Kind("exception", split_exception, empty_exception, fill_exception, head=1)
        self.kinds = [self.of_class, self.exception]

    def kind_of_class(self, cls: type) -> Kind | None:
        return self.of_class if issubclass(cls, BaseException) else None

    def find_class(self, parts: Parts) -> type:
        module, name, *bases = parts
        known = self.namespace if module in OWN_MODULES else vars(sys.modules[module]) if module in sys.modules else {}
        found = known.get(name)
        if is_error_class(found):
            return found  # type: ignore[return-value]
        key = ("" if module in OWN_MODULES else module, name, *map(id, bases))
        if key not in self.mirrors:
            if not bases or not all(map(is_error_class, bases)):
                raise ValueError("an exception has no class")
            self.mirrors[key] = type(name, tuple(bases), {"__module__": module, "__str__": mirrored_text})
        return self.mirrors[key]


def is_error_class(value: Any) -> bool:
    return issubclass(type(value), type) and issubclass(value, BaseException)


def describe_class(cls: type) -> Parts:
    return [cls.__module__, cls.__name__, *filter(is_error_class, cls.__bases__)]


def split_exception(error: BaseException) -> Parts:
    own = {}
    if not isinstance(error, (KeyError, OSError)) and type(error).__str__ not in (BaseException.__str__, mirrored_text):
        with suppress(Exception):
            own[TEXT] = str(error)
    if isinstance(error, OSError) and error.errno is not None:
        own.update({it: getattr(error, it) for it in ("errno", "strerror", "filename") if getattr(error, it)})
    return [type(error), error.args, *attributes(error, own)]


def empty_exception(parts: Parts) -> BaseException:
    built_in = next(base for base in parts[0].__mro__ if base.__module__ == "builtins" and is_error_class(base))
    # A group cannot be created without its members, so it arrives as an ordinary exception.
    if built_in.__name__.endswith("ExceptionGroup"):
        return Exception()
    return built_in.__new__(parts[0])  # type: ignore[no-any-return]


def fill_exception(error: BaseException, parts: Parts) -> None:
    object.__setattr__(error, "args", parts[1])
    set_attributes(error, parts[2:])


def mirrored_text(error: BaseException) -> str:
    text = vars(error).get(TEXT)
    inherited: Any = next(it.__str__ for it in type(error).__mro__ if it.__str__ is not mirrored_text)  # type: ignore[comparison-overlap]
    return text if type(text) is str else inherited(error)


def ends_early(kind: type) -> bool:
    """Whether an exception of this type could end a loop or a test without making it fail."""
    is_ordinary = issubclass(kind, Exception) and not issubclass(kind, (StopIteration, StopAsyncIteration))
    return not is_ordinary or any(
        base.__module__.startswith(("unittest", "_pytest", "pytest")) for base in kind.__mro__
    )


def throw(error: BaseException) -> NoReturn:
    """Raises the candidate's exception. This function's frame in the traceback marks it as the candidate's."""
    raise error


def frames(error: BaseException) -> Iterator[TracebackType]:
    frame = error.__traceback__
    while frame:
        yield frame
        frame = frame.tb_next


def describe(error: BaseException) -> str:
    with suppress(Exception):
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    return type(error).__name__
