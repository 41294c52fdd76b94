"""MBPP+ stores its arguments as JSON, which has no tuples, sets or complex numbers. This puts them back, by task."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Convert = Callable[[Any], Any]


def same(value: Any) -> Any:
    return value


def rows(value: Any) -> Any:
    return list(map(tuple, value))


def all_tuples(value: Any) -> Any:
    return tuple(map(all_tuples, value)) if isinstance(value, list) else value


def sets(value: Any) -> Any:
    return [set(it) if isinstance(it, list) and it else {} for it in value]


# The numbers of some tasks, and what converts each of their arguments. The last function is for all further arguments.
CONVERSIONS: list[tuple[str, list[Convert]]] = [
    ("2 116 132 143 222 261 273 394 399 421 424 429 470 560 579 596 616 630 726 740 744 809", [tuple]),
    ("63 64 70 94 120 237 272 299 400 409 417 438 473 614 780", [rows]),
    ("75 413 444 753", [rows, same]),
    ("106 750", [same, tuple]),
    ("115", [sets]),
    ("124", [float, complex]),
    ("250 307 405 446 617 720 763 808", [tuple, same]),
    ("252", [complex]),
    ("259 401 445", [lambda value: tuple(rows(value))]),
    ("278", [lambda value: tuple(tuple(it) if isinstance(it, list) else it for it in value)]),
    ("580 615 791", [all_tuples]),
    ("722", [lambda value: {key: tuple(it) for key, it in value.items()}, same]),
]
BY_TASK = {f"Mbpp/{number}": converts for numbers, converts in CONVERSIONS for number in numbers.split()}


def restore(task: str, arguments: list[Any]) -> list[Any]:
    converts = BY_TASK.get(task)
    return [converts[min(at, len(converts) - 1)](it) for at, it in enumerate(arguments)] if converts else arguments
