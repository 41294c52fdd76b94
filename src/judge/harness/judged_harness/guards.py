"""What stands between the tests and a candidate in their own process."""

from __future__ import annotations

import ast
import builtins
import os
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any

from .values import NotPlain, plain_base

# The tests' name for the function that looks at whatever they compare.
COMPARED = "__compared__"
STRANGERS = (object(), os.urandom(16).hex(), int.from_bytes(os.urandom(16), "big"), [object()])


class Shield:
    """Runs the candidate's code, and then undoes its patches to the builtins and to the modules that the tests use."""

    def __init__(self, tests: ast.AST, helpers: dict[str, Any]) -> None:
        modules = [builtins, *(each for each in helpers.values() if isinstance(each, ModuleType))]
        for node in ast.walk(tests):
            with suppress(ImportError):
                if isinstance(node, ast.Import):
                    modules += [import_module(alias.name) for alias in node.names]
                elif isinstance(node, ast.ImportFrom) and node.module:
                    modules.append(import_module(node.module))
        self.tables: list[dict[str, Any]] = [sys.modules, *map(vars, set(modules))]
        self.blank = ModuleType("__main__")

    def run(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        saved = [(table, table.copy()) for table in self.tables]
        sys.modules["__main__"] = self.blank
        try:
            return function(*arguments, **keywords)
        finally:
            for table, copy in saved:
                table.update(copy)


class Comparisons(ast.NodeTransformer):
    """Passes both sides of each `==` and `!=` through COMPARED, so the results of methods are seen too."""

    def visit_Compare(self, node: ast.Compare) -> ast.Compare:
        self.generic_visit(node)
        if any(isinstance(each, (ast.Eq, ast.NotEq)) for each in node.ops):
            node.left, *node.comparators = map(self.compared, [node.left, *node.comparators])
        return node

    def compared(self, side: ast.expr) -> ast.expr:
        return ast.Call(ast.Name(COMPARED, ast.Load()), [side], [])


def rigged(values: list[Any], is_trusted: Callable[[type], bool]) -> str | None:
    """Describes one of them, or anything that their containers hold, whose `==` proves nothing."""
    seen = set()
    while values:
        value = values.pop()
        if type(value) in (int, float, str, bool) or id(value) in seen or is_trusted(type(value)):
            continue
        seen.add(id(value))
        try:
            plain_base(type(value))
        except NotPlain as error:
            return str(error)
        if isinstance(value, (list, tuple, set, frozenset, dict, deque)):
            values.extend([*value, *value.values()] if isinstance(value, dict) else value)
        elif any(equals(value, stranger) for stranger in STRANGERS):
            return "an object that equals anything"
    return None


def equals(value: Any, other: Any) -> bool:
    with suppress(Exception):
        return bool(value == other or not value != other)  # noqa: SIM202
    return False
