"""The weaker mode: tests and candidate share one process. It cannot stop a candidate that inspects that process."""

from __future__ import annotations

import ast
import builtins
import os
from collections.abc import Callable
from functools import wraps
from types import CodeType, ModuleType
from typing import Any, NoReturn

from . import candidate
from .channel import take
from .errors import describe, ends_early, frames, throw
from .guards import COMPARED, Comparisons, Shield, rigged
from .slips import TESTS
from .trial import Trial


class Together(Trial):
    def __init__(self) -> None:
        super().__init__()
        # The tests get a copy of the builtins, so that the candidate cannot patch theirs.
        self.namespace["__builtins__"] = dict(vars(builtins))
        self.tree = ast.parse("")
        self.namespace[COMPARED] = lambda value: self.checked(value, "the tests were given")

    def main(self, settings: dict[str, Any]) -> NoReturn:
        # For any other style, `read` removes the file before the candidate is loaded.
        if settings["style"] == "script":
            os.remove(".judged.answer")
        self.run(settings, take(1))

    def read(self, name: str) -> str:
        path = f".judged.{name}"
        text = super().read(path)
        os.remove(path)
        return text

    def compile_tests(self, source: Any) -> CodeType:
        self.tree = ast.parse(source, TESTS) if isinstance(source, str) else source
        return compile(ast.fix_missing_locations(Comparisons().visit(self.tree)), TESTS, "exec", dont_inherit=True)

    def functions(self) -> candidate.Functions:
        self.shield = Shield(self.tree, self.namespace)
        self.tell("exposed")
        try:
            code = candidate.read(self.settings)
        except Exception:  # noqa: BLE001
            self.rule("unreadable", "")
        module = ModuleType("solution")
        classes = {
            name: it for name, it in self.namespace.items() if isinstance(it, type) and it.__module__ == "helpers"
        }
        vars(module).update({name: it for name, it in classes.items() if name not in self.settings["names"]})
        try:
            functions: candidate.Functions = self.shield.run(candidate.load, code, module, self.settings)
        except BaseException as error:  # noqa: BLE001
            self.rule("raised", f"loading it raised {describe(error)}")
        vars(module)["__all__"] = self.settings["names"] or candidate.own_definitions(module)
        # A name that the task defines as a class must stay a class. Neither a class nor what the tests import from
        # `solution` can be wrapped, so assume that it is used.
        kept = [name for name in functions if isinstance(self.namespace.get(name), type)]
        self.was_used = bool(kept) or any(map(imports_solution, ast.walk(self.tree)))
        return {name: each if name in kept else self.guarded(name, each) for name, each in functions.items()}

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
            self.last_call = (name, arguments, keywords, result)
            return result

        return guarded

    def checked(self, value: Any, source: str) -> Any:
        if what := rigged([value], self.is_the_tasks):
            self.rule("failed", f"{source} {what}")
        return value

    def is_the_tasks(self, kind: type) -> bool:
        """Whether the type's `==` was defined by the tests or their helpers."""
        return getattr(kind.__eq__, "__globals__", None) is self.namespace

    def is_the_candidates(self, error: BaseException) -> bool:
        files = [frame.tb_frame.f_code.co_filename for frame in frames(error)]
        return self.settings["entry"] in files or super().is_the_candidates(error)


def imports_solution(node: ast.AST) -> bool:
    return "solution" in (getattr(node, "module", None), isinstance(node, ast.alias) and node.name)
