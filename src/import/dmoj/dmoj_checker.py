"""Calls a DMOJ checker, which is a Python function, and reports its result in the convention `cms`."""

from __future__ import annotations

import contextlib
import importlib
import json
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any


class CheckerResult:
    def __init__(self, passed: bool, points: float, feedback: Any = None, extended_feedback: Any = None) -> None:
        self.passed, self.points, self.feedback, self.extended_feedback = passed, points, feedback, extended_feedback


def utf8text(text: Any, errors: str = "strict") -> Any:
    return text.decode(errors=errors) if isinstance(text, bytes) else text


def utf8bytes(text: Any) -> Any:
    return text.encode() if isinstance(text, str) else text


def filled_lines(text: bytes) -> list[bytes]:
    return [line for line in text.splitlines() if line]


def standard(output: bytes, answer: bytes, **_: Any) -> bool:
    found, wanted = ([line.split() for line in text.splitlines() if line.strip()] for text in (output, answer))
    return found == wanted


def easy(output: bytes, answer: bytes, **_: Any) -> bool:
    found, wanted = (sorted(b"".join(text.lower().split())) for text in (output, answer))
    return found == wanted


def unordered(output: bytes, answer: bytes, **_: Any) -> bool:
    return sorted(output.split()) == sorted(answer.split())


def in_any_order(output: bytes, answer: bytes, split_on: str = "lines", **_: Any) -> bool:
    if {"lines": False, "whitespace": True}[split_on]:
        return unordered(output, answer)
    found, wanted = (sorted(line.split() for line in filled_lines(text)) for text in (output, answer))
    return found == wanted


def rstripped(output: bytes, answer: bytes, filter_new_line: bool = False, **_: Any) -> bool:
    found, wanted = (filled_lines(text) if filter_new_line else text.split(b"\n") for text in (output, answer))
    return [line.rstrip() for line in found] == [line.rstrip() for line in wanted]


def linecount(output: bytes, answer: bytes, point_value: float, **_: Any) -> bool | CheckerResult:
    found, wanted = filled_lines(output), filled_lines(answer)
    if len(found) > len(wanted) or not wanted:
        return not found
    right = sum(line.strip() == wanted[number].strip() for number, line in enumerate(found))
    return CheckerResult(right == len(wanted), point_value * right / len(wanted))


def load(name: str) -> Callable[..., Any]:
    built_in: dict[str, Callable[..., Any]] = {
        "easy": easy,
        "sorted": in_any_order,
        "unordered": unordered,
        "rstripped": rstripped,
        "linecount": linecount,
    }
    if name in built_in:
        return built_in[name]
    # These are the parts of DMOJ that checkers import.
    modules: dict[str, dict[str, Any]] = {
        "dmoj": {},
        "dmoj.checkers": {},
        "dmoj.checkers.standard": {"check": standard},
        "dmoj.error": {"InternalError": RuntimeError},
        "dmoj.result": {"CheckerResult": CheckerResult},
        "dmoj.utils": {},
        "dmoj.utils.unicode": {"utf8text": utf8text, "utf8bytes": utf8bytes},
    }
    for path, members in modules.items():
        module = sys.modules[path] = types.ModuleType(path)
        vars(module).update(members)
        parent, _, own = path.rpartition(".")
        if parent:
            setattr(sys.modules[parent], own, module)
    check: Callable[..., Any] = importlib.import_module("checker").check
    return check


def typed(value: Any) -> Any:
    """Restores the numbers and booleans of the YAML file, which the import has kept as text."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    try:
        return json.loads(value.lower() if value in ("True", "False") else value)
    except (TypeError, ValueError):
        return value


def main() -> None:
    given, answer, output = (Path(path).read_bytes() for path in sys.argv[1:4])
    name, arguments, points, position, batch = sys.argv[4:]
    # A share of zero points could not be computed.
    worth = typed(points) or 1
    case = {"judge_input": given, "point_value": worth, "case_position": int(position), "batch": int(batch)}
    try:
        with contextlib.redirect_stdout(sys.stderr):
            result = load(name)(output, answer, **{**case, **(typed(json.loads(arguments)) or {})})
    except UnicodeDecodeError:
        # DMOJ also counts this as the fault of the output.
        result = CheckerResult(False, 0, "the output is not UTF-8")
    if not isinstance(result, CheckerResult):
        result = CheckerResult(bool(result), worth if result else 0)
    share = min(max(result.points / worth, 0), 1)
    print(share if result.passed or share < 1 else 0)
    print(utf8text(result.feedback or "", "replace"), file=sys.stderr)


main()
