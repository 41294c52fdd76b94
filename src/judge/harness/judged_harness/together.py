"""The weaker way: tests and candidate in one process.

It stops an early exit, a forged message, patched builtins, a redefined helper and a result that equals everything.
It cannot stop a candidate that searches its own process.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, NoReturn

from . import candidate
from .line import take
from .trial import Trial, describe, frames


class Together(Trial):
    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings, take(1))

    def read(self, name: str) -> str:
        path = f".judged.{name}"
        text = super().read(path)
        os.remove(path)
        return text

    def functions(self) -> candidate.Functions:
        self.tell("exposed")
        try:
            code = candidate.read(self.settings)
        except Exception:  # noqa: BLE001
            self.rule("unreadable", "")
        try:
            functions = candidate.load(code, self.settings)
        except BaseException as error:  # noqa: BLE001
            self.rule("raised", f"loading it raised {describe(error)}")
        # A class has to stay itself, so its use cannot be seen.
        self.was_used = any(isinstance(each, type) for each in functions.values())
        return {name: each if isinstance(each, type) else self.guarded(name, each) for name, each in functions.items()}

    def guarded(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def guarded(*arguments: Any, **keywords: Any) -> Any:
            self.was_used, self.last_call = True, None
            try:
                result = function(*arguments, **keywords)
            except (StopIteration, SystemExit) as error:
                self.rule("raised", f"{name} raised {describe(error)}")
            if equals_anything([result, arguments]):
                self.rule("failed", f"{name} gave an object that equals anything")
            self.last_call = (name, arguments, result)
            return result

        return guarded

    def is_the_candidates(self, error: BaseException) -> bool:
        return any(frame.tb_frame.f_code.co_filename == self.settings["entry"] for frame in frames(error))


def equals_anything(values: list[Any]) -> bool:
    """Whether one of them does, or anything that their containers hold."""
    stranger, seen = object(), set()
    while values:
        value = values.pop()
        if type(value) in (int, float, str, bool) or id(value) in seen:
            continue
        seen.add(id(value))
        with suppress(Exception):
            if value == stranger or not value != stranger:  # noqa: SIM202
                return True
        if isinstance(value, (list, tuple, set, frozenset, dict)):
            values.extend(value.values() if isinstance(value, dict) else value)
    return False


def main(settings: dict[str, Any]) -> NoReturn:
    Together(settings).run()
