"""The types that cross by value. Each has a `Kind`, which splits a value into parts and builds a copy from them.

The tests build whatever a hostile candidate describes, so nothing here runs code that the parts can choose.
"""

from __future__ import annotations

import re
import sys
from collections import ChainMap, Counter, OrderedDict, UserDict, UserList, UserString, defaultdict, deque, namedtuple
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from types import MappingProxyType, SimpleNamespace
from typing import Any

from .handles import could_pose_as_method

Parts = list[Any]


class Kind:
    """For a mutable type, `build` makes an empty value from the first `head` parts, and `fill` sets its content."""

    __slots__ = ("build", "fill", "hashes", "head", "split", "tag")

    def __init__(
        self,
        tag: str,
        split: Callable[[Any], Parts],
        build: Callable[[Parts], Any],
        fill: Callable[[Any, Parts], None] | None = None,
        hashes: bool = False,
        head: int = 0,
    ) -> None:
        self.tag, self.split, self.build, self.fill, self.head = tag, split, build, fill, head
        # Whether `fill` hashes some of the parts, which then have to be complete.
        self.hashes = hashes


def library(path: str) -> Any:
    """Returns a class such as `decimal.Decimal`. Its module is imported only when a value needs it."""
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)


def record(path: str, *fields: str) -> Kind:
    """Returns the kind of an immutable class whose constructor takes these attributes."""
    return Kind(path, lambda value: [getattr(value, it) for it in fields], lambda parts: library(path)(*parts))


def text(path: str) -> Kind:
    return Kind(path, lambda value: [str(value)], lambda parts: library(path)(str.__str__(*parts)))


def wrapper(kind: type, attribute: str) -> Kind:
    """Returns the kind of a mutable class that keeps its content in one attribute."""
    return Kind(
        f"collections.{kind.__name__}",
        lambda value: [getattr(value, attribute)],
        lambda _: object.__new__(kind),
        lambda value, parts: setattr(value, attribute, *parts),
    )


def keys_and_values(mapping: Any) -> Parts:
    return [*mapping, *mapping.values()]


def pairs(parts: Parts) -> Any:
    half = len(parts) // 2
    return zip(parts[:half], parts[half:])


def attribute_pairs(parts: Parts) -> list[tuple[str, Any]]:
    found = list(pairs(parts))
    for name, value in found:
        if could_pose_as_method(name, value):
            raise ValueError(f"its attribute {name} would be taken for a method")
    return found


def fill_namespace(value: Any, parts: Parts) -> None:
    attributes = {name: item for name, item in attribute_pairs(parts) if not name.startswith("__")}
    vars(value).clear()
    vars(value).update(attributes)


def fill_list(value: Any, parts: Parts) -> None:
    value[:] = parts


def fill_set(value: Any, parts: Parts) -> None:
    value.clear()
    value.update(parts)


def fill_dict(value: Any, parts: Parts) -> None:
    value.clear()
    (OrderedDict if isinstance(value, OrderedDict) else dict).update(value, pairs(parts))


def fill_defaultdict(value: Any, parts: Parts) -> None:
    value.default_factory = parts[0]
    fill_dict(value, parts[1:])


def fill_deque(value: Any, parts: Parts) -> None:
    value.clear()
    value.extend(parts[1:])


def fill_array(value: Any, parts: Parts) -> None:
    value[:] = library("array.array")(value.typecode, bytes.fromhex(parts[1]))


def split_time(value: Any) -> Parts:
    """A time zone of another library is replaced by its offset at that time."""
    zone = value.tzinfo
    if zone is not None and type(zone).__name__ not in ("timezone", "ZoneInfo"):
        offset = value.utcoffset()
        zone = None if offset is None else library("datetime.timezone")(offset, value.tzname() or "")
    day = [value.year, value.month, value.day] if hasattr(value, "year") else []
    return [*day, value.hour, value.minute, value.second, value.microsecond, zone, value.fold]


def split_numpy(value: Any) -> Parts:
    array = sys.modules["numpy"].asarray(value)
    content = array.flat if array.dtype.kind == "O" else [array.tobytes().hex()]
    return [array.dtype.str, " ".join(map(str, array.shape)), *content]


def empty_numpy(parts: Parts) -> Any:
    # Other types of items would let the parts place pointers in the array.
    if not re.fullmatch(r"\|O|[<>|][biufcmMSUV]\d+(\[\w+\])?", parts[0]):
        raise ValueError(f"an array of {parts[0]}")
    return library("numpy.empty")([int(size) for size in parts[1].split()], parts[0])


def fill_numpy(array: Any, parts: Parts) -> None:
    shape = tuple(int(size) for size in parts[1].split())
    if shape != array.shape:
        array.shape = shape
    if array.dtype.kind == "O":
        for index, item in zip(library("numpy.ndindex")(shape), parts[2:]):
            array[index] = item
    else:
        array[...] = library("numpy.frombuffer")(bytes.fromhex(parts[2]), array.dtype).reshape(shape)


def build_numpy_scalar(parts: Parts) -> Any:
    array = empty_numpy(parts)
    fill_numpy(array, parts)
    return array[()]


@lru_cache(maxsize=64)
def named_tuple(name: str, fields: str) -> Any:
    return namedtuple(name, fields, rename=True)


def alias(tag: str, split: Callable[[Any], Parts]) -> Kind:
    """Returns the kind of a value that arrives as a value of another type, which is its only part."""
    return Kind(tag, split, lambda parts: parts[0])


# A tag is the name of the type, with the name of its package unless it is built in. A subclass arrives as this type.
KINDS = {
    kind.tag: kind
    for kind in [
        Kind("list", list, lambda _: [], fill_list),
        Kind("tuple", list, tuple),
        Kind("set", list, lambda _: set(), fill_set, hashes=True),
        Kind("frozenset", list, frozenset),
        Kind("dict", keys_and_values, lambda _: {}, fill_dict, hashes=True),
        Kind("dict_keys", list, lambda parts: dict.fromkeys(parts).keys()),
        Kind("dict_values", list, lambda parts: dict(enumerate(parts)).values()),
        Kind("dict_items", lambda items: keys_and_values(dict(items)), lambda parts: dict(pairs(parts)).items()),
        Kind("mappingproxy", lambda value: [dict(value)], lambda parts: MappingProxyType(*parts)),
        # Python limits the digits of a decimal number, and converts them in quadratic time.
        Kind("int", lambda value: [hex(int.__index__(value))], lambda parts: int(parts[0], 16)),
        alias("float", lambda value: [float.__float__(value)]),
        alias("str", lambda value: [str.__str__(value)]),
        Kind("bytes", lambda value: [bytes.hex(value)], lambda parts: bytes.fromhex(*parts)),
        Kind(
            "bytearray",
            lambda value: [value.hex()],
            lambda _: bytearray(),
            lambda value, parts: fill_list(value, bytes.fromhex(*parts)),  # type: ignore[arg-type]
        ),
        Kind("complex", lambda value: [value.real, value.imag], lambda parts: complex(*parts)),
        Kind("range", lambda value: [value.start, value.stop, value.step], lambda parts: range(*parts)),
        Kind("slice", lambda value: [value.start, value.stop, value.step], lambda parts: slice(*parts)),
        Kind("ellipsis", lambda _: [], lambda _: ...),
        Kind("NotImplementedType", lambda _: [], lambda _: NotImplemented),
        Kind("collections.OrderedDict", keys_and_values, lambda _: OrderedDict(), fill_dict, hashes=True),
        Kind("collections.Counter", keys_and_values, lambda _: Counter(), fill_dict, hashes=True),
        Kind(
            "collections.defaultdict",
            lambda value: [value.default_factory, *keys_and_values(value)],
            lambda _: defaultdict(),
            fill_defaultdict,
            hashes=True,
        ),
        Kind("collections.deque", lambda value: [value.maxlen, *value], lambda it: deque((), *it), fill_deque, head=1),
        wrapper(UserList, "data"),
        wrapper(UserDict, "data"),
        wrapper(ChainMap, "maps"),
        Kind("collections.UserString", lambda value: [value.data], lambda parts: UserString(str.__str__(*parts))),
        Kind(
            "types.SimpleNamespace",
            lambda value: keys_and_values(vars(value)),
            lambda _: SimpleNamespace(),
            fill_namespace,
        ),
        Kind(
            "array.array",
            lambda value: [value.typecode, value.tobytes().hex()],
            lambda parts: library("array.array")(parts[0]),
            fill_array,
            head=1,
        ),
        text("decimal.Decimal"),
        text("uuid.UUID"),
        text("pathlib.PosixPath"),
        text("pathlib.PurePosixPath"),
        text("zoneinfo.ZoneInfo"),
        record("fractions.Fraction", "numerator", "denominator"),
        record("datetime.date", "year", "month", "day"),
        record("datetime.timedelta", "days", "seconds", "microseconds"),
        Kind("datetime.time", split_time, lambda parts: library("datetime.time")(*parts[:-1], fold=parts[-1])),
        Kind("datetime.datetime", split_time, lambda parts: library("datetime.datetime")(*parts[:-1], fold=parts[-1])),
        Kind("datetime.timezone", lambda zone: [*zone.__getinitargs__()], lambda it: library("datetime.timezone")(*it)),
        Kind("re.Pattern", lambda value: [value.pattern, value.flags], lambda parts: re.compile(*parts)),
        Kind("numpy.ndarray", split_numpy, empty_numpy, fill_numpy, head=2),
        Kind("numpy.generic", split_numpy, build_numpy_scalar),
        alias("sortedcontainers.SortedList", lambda value: [list(value)]),
        alias("sortedcontainers.SortedSet", lambda value: [set(value)]),
        alias("numbers.Integral", lambda value: [int(value)]),
        alias("numbers.Rational", lambda it: [library("fractions.Fraction")(int(it.numerator), int(it.denominator))]),
        alias("numbers.Real", lambda value: [float(value)]),
    ]
}

# The types that can cross as classes, for example as the argument of `isinstance` or the factory of a defaultdict.
PLAIN_TYPES: list[type] = [type(None), bool, int, float, complex, str, bytes, bytearray, list, tuple, range, set]
PLAIN_TYPES += [frozenset, dict, object, deque, Counter, OrderedDict, defaultdict]


def kind_of(cls: type) -> Kind | None:
    """Returns the kind of the nearest class that crosses by value."""
    # numpy's strings are Python's strings first.
    for base in sorted(cls.__mro__, key=lambda it: it.__module__ != "numpy"):
        package = str(base.__module__).partition(".")[0].lstrip("_")
        name = base.__name__.replace("odict_", "dict_")
        if kind := KINDS.get(name if package == "builtins" else f"{package}.{name}"):
            return kind
    # The numbers of libraries such as sympy register with these classes. No number can do so before they are loaded.
    if numbers := sys.modules.get("numbers"):
        for name in ("Integral", "Rational", "Real"):
            if issubclass(cls, getattr(numbers, name)):
                return KINDS[f"numbers.{name}"]
    return None
