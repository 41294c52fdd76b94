"""The styles `call` and `loose_call`: the arguments and the answer are JSON (docs/functions.md)."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

LONG_NUMBER = re.compile(r"\d(?<!\d\d)\d{4000}")


def arguments_of(text: str, is_loose: bool) -> list[Any]:
    arguments = json_lines(text)
    return [with_whole_keys(arguments[0]), *arguments[1:]] if is_loose and arguments else arguments


def matches(result: Any, answer: Any, is_loose: bool, tolerances: list[float | None]) -> bool:
    results, answers = [list(result) if isinstance(result, tuple) else result], [answer]
    if is_loose:
        if isinstance(result, (list, tuple)):
            results.append([list(item) if isinstance(item, tuple) else item for item in result])
        answers += answer if isinstance(answer, list) and len(answer) == 1 else []
        answers += [with_whole_keys(each) for each in answers]
    if tolerances != [None, None]:
        from .tolerance import is_close

        absolute, relative = (it or 0 for it in tolerances)
        if any(is_close(each, wanted, absolute, relative) for each in results for wanted in answers):
            return True
    return any(each in answers for each in results)


def json_lines(text: str) -> list[Any]:
    # Parsing each integer by a function is slow, and only a very long one needs it.
    parse = json.JSONDecoder(parse_int=whole).decode if LONG_NUMBER.search(text) else json.loads
    return [parse(line) for line in text.split("\n") if line.strip()]


def whole(digits: str) -> int:
    """Parses an integer of any length. Python refuses to parse more than 4,300 digits at once."""
    if len(digits) <= 4_000:
        return int(digits)
    if digits.startswith("-"):
        return -whole(digits[1:])
    half = len(digits) // 2
    return int(whole(digits[:-half]) * 10**half + whole(digits[-half:]))


def with_whole_keys(value: Any) -> Any:
    """Converts a dict's keys back to integers, because JSON has turned them into strings."""
    with suppress(ValueError):
        if isinstance(value, dict):
            return {int(key): item for key, item in value.items()}
    return value
