"""Plain values as JSON, in which an object is one tag and its payload.

The tests decode what a hostile candidate sends, so decoding builds only the types that are named here.
"""

from __future__ import annotations

import json
import sys
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from importlib import import_module
from typing import Any

AS_THEY_ARE = frozenset([type(None), bool, float, str])
# Python limits the digits of a decimal number, and takes quadratic time over them.
LONG = 1 << 256
FACTORIES = {kind.__name__: kind for kind in (bool, int, float, str, bytes, list, tuple, set, dict, deque, Counter)}


class NotPlain(Exception):
    """Says what the value is instead."""


def encode(value: Any) -> bytes:
    try:
        return ENCODER.encode(flatten(value)).encode("utf-8", "surrogatepass")
    except RecursionError:
        raise NotPlain("a value that holds itself, or is nested too deeply") from None


def decode(data: bytes) -> Any:
    return DECODER.decode(data.decode("utf-8", "surrogatepass"))


def flatten(value: Any) -> Any:
    kind = type(value)
    if kind in AS_THEY_ARE:
        return value
    if kind is int:
        return value if -LONG < value < LONG else {"int": [hex(value)]}
    if kind is list:
        return flatten_all(value)
    if kind in PARTS:
        return {kind.__name__: flatten_all(PARTS[kind](value))}
    return flatten_other(value, kind)


def flatten_all(values: Iterable[Any]) -> list[Any]:
    items = list(values)
    kinds = set(map(type, items))
    if kinds <= AS_THEY_ARE or (kinds == {int} and min(items) > -LONG and max(items) < LONG):
        return items
    return [flatten(item) for item in items]


def flatten_other(value: Any, kind: type) -> Any:
    # No module is imported for this: without it there can be none of its values.
    if kind is getattr(sys.modules.get("decimal"), "Decimal", None):
        return {"Decimal": [str(value)]}
    if kind is getattr(sys.modules.get("fractions"), "Fraction", None):
        return {"Fraction": flatten_all([value.numerator, value.denominator])}
    base = plain_base(kind)
    if base is tuple and hasattr(kind, "_fields"):
        return {"namedtuple": flatten_all([kind.__name__, list(value._fields), list(value)])}
    if base is not None:
        return flatten(BASES[base](value))
    if isinstance(value, Iterator):
        return {"iterator": flatten_all(value)}
    raise NotPlain(f"an object of the type {kind.__name__}")


def plain_base(kind: type) -> type | None:
    base = next((base for base in kind.__mro__ if base in BASES), None)
    if base and any(getattr(kind, name) is not getattr(base, name) for name in ("__eq__", "__ne__")):
        raise NotPlain(f"an object of the type {kind.__name__}, a subclass of {base.__name__} with an == of its own")
    return base


def halves(mapping: dict[Any, Any]) -> list[Any]:
    return [list(mapping), list(mapping.values())]


def factory_name(factory: Any) -> str | None:
    return next((name for name, known in FACTORIES.items() if known is factory), None)


@lru_cache(maxsize=64)
def named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    return namedtuple(name, fields, rename=True)


def pairs(keys: list[Any], values: list[Any]) -> dict[Any, Any]:
    return dict(zip(keys, values))


def build(tagged: dict[str, Any]) -> Any:
    ((tag, parts),) = tagged.items()
    if type(parts) is not list:
        raise ValueError(tag)
    return OF_ITEMS[tag](parts) if tag in OF_ITEMS else OF_PARTS[tag](*parts)


# Each type's value as a list of plain values.
PARTS: dict[type, Callable[[Any], Iterable[Any]]] = {
    tuple: iter,
    set: iter,
    frozenset: iter,
    type({}.keys()): iter,
    type({}.values()): iter,
    type({}.items()): iter,
    dict: halves,
    OrderedDict: halves,
    Counter: halves,
    defaultdict: lambda value: [factory_name(value.default_factory), *halves(value)],
    deque: lambda value: [list(value), value.maxlen],
    bytes: lambda value: [value.hex()],
    bytearray: lambda value: [value.hex()],
    complex: lambda value: [value.real, value.imag],
    range: lambda value: [value.start, value.stop, value.step],
}

# The plain value in an instance of each type's subclass.
BASES: dict[type, Callable[[Any], Any]] = {
    **{base: base for base in (list, tuple, set, frozenset, dict, OrderedDict, Counter, deque, bytearray, complex)},
    int: int.__index__,
    float: float.__float__,
    str: str.__str__,
    bytes: lambda value: bytes(memoryview(value)),
    type(OrderedDict().keys()): lambda keys: dict.fromkeys(keys).keys(),
    type(OrderedDict().values()): lambda values: dict(enumerate(values)).values(),
    type(OrderedDict().items()): lambda items: dict(items).items(),
}

OF_ITEMS: dict[str, Callable[[list[Any]], Any]] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "iterator": iter,
    "dict_keys": lambda items: dict.fromkeys(items).keys(),
    "dict_values": lambda items: dict(enumerate(items)).values(),
    "dict_items": lambda items: dict(items).items(),
}

OF_PARTS: dict[str, Callable[..., Any]] = {
    "int": lambda digits: int(digits, 16),
    "dict": pairs,
    "OrderedDict": lambda keys, values: OrderedDict(pairs(keys, values)),
    "Counter": lambda keys, values: Counter(pairs(keys, values)),
    "defaultdict": lambda factory, keys, values: defaultdict(FACTORIES.get(factory), pairs(keys, values)),
    "deque": deque,
    "namedtuple": lambda name, fields, items: named_tuple(name, tuple(fields))._make(items),
    "bytes": bytes.fromhex,
    "bytearray": bytearray.fromhex,
    "complex": complex,
    "range": range,
    "Decimal": lambda text: import_module("decimal").Decimal(text),
    "Fraction": lambda over, under: import_module("fractions").Fraction(over, under),
}

ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))
DECODER = json.JSONDecoder(object_hook=build)
