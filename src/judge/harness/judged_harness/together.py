"""The weaker way: tests and candidate in one process. It cannot stop a candidate that searches that process."""

from __future__ import annotations

import ast
import os
from collections.abc import Callable
from functools import wraps
from types import CodeType
from typing import Any, NoReturn

from . import candidate
from .guards import COMPARED, Comparisons, Shield, rigged
from .line import take
from .trial import TESTS, Trial, describe, ends_early, frames, throw


class Together(Trial):
    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings, take(1))
        self.tree = ast.parse("")
        self.namespace[COMPARED] = lambda value: self.checked(value, "the tests were given")

    def read(self, name: str) -> str:
        path = f".judged.{name}"
        text = super().read(path)
        os.remove(path)
        return text

    def compile_tests(self) -> CodeType:
        self.tree = ast.parse(self.source, TESTS)
        return compile(ast.fix_missing_locations(Comparisons().visit(self.tree)), TESTS, "exec", dont_inherit=True)

    def functions(self) -> candidate.Functions:
        self.shield = Shield(self.tree, self.namespace)
        self.tell("exposed")
        try:
            code = candidate.read(self.settings)
        except Exception:  # noqa: BLE001
            self.rule("unreadable", "")
        try:
            functions: candidate.Functions = self.shield.run(candidate.load, code, self.settings)
        except BaseException as error:  # noqa: BLE001
            self.rule("raised", f"loading it raised {describe(error)}")
        # What the task has as a class must stay one, so its use cannot be seen.
        classes = [name for name in functions if isinstance(self.namespace.get(name), type)]
        self.was_used = bool(classes)
        return {name: each if name in classes else self.guarded(name, each) for name, each in functions.items()}

    def guarded(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def guarded(*arguments: Any, **keywords: Any) -> Any:
            self.was_used, self.last_call = True, None
            try:
                result = self.shield.run(function, *arguments, **keywords)
            except BaseException as error:  # noqa: BLE001
                if ends_early(type(error)):
                    self.rule("raised", f"{name} raised {describe(error)}")
                throw(error)
            self.checked([result, arguments], f"{name} gave")
            self.last_call = (name, arguments, result)
            return result

        return guarded

    def checked(self, value: Any, source: str) -> Any:
        if what := rigged([value], self.is_the_tasks):
            self.rule("failed", f"{source} {what}")
        return value

    def is_the_tasks(self, kind: type) -> bool:
        """Whether the tests or their helpers gave it its `==`."""
        return getattr(kind.__eq__, "__globals__", None) is self.namespace

    def is_the_candidates(self, error: BaseException) -> bool:
        files = [frame.tb_frame.f_code.co_filename for frame in frames(error)]
        return self.settings["entry"] in files or super().is_the_candidates(error)


def main(settings: dict[str, Any]) -> NoReturn:
    Together(settings).run()
