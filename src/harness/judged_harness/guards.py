"""Protects the tests from a candidate that runs in the same process."""

from __future__ import annotations

import ast
import builtins
import os
import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any

# The name under which the tests find the function that checks each value that they compare.
COMPARED = "__compared__"
STRANGERS = (object(), os.urandom(16).hex(), int.from_bytes(os.urandom(16), "big"), [object()])
PLAIN = (int, float, complex, str, bytes, bytearray, list, tuple, set, frozenset, dict, OrderedDict, Counter, deque)


class Shield:
    """Runs the candidate's code, and then undoes its patches to the builtins and to the modules that the tests use."""

    def __init__(self, tests: ast.AST, helpers: dict[str, Any]) -> None:
        modules = [builtins, *(each for each in helpers.values() if isinstance(each, ModuleType))]
        for node in ast.walk(tests):
            with suppress(ImportError):
                if isinstance(node, ast.Import):
                    modules += [import_module(alias.name) for alias in node.names if alias.name != "solution"]
                elif isinstance(node, ast.ImportFrom) and node.module and node.module != "solution":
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
    """Describes a value whose `==` cannot be trusted, if `values` or their containers hold one."""
    seen = set()
    while values:
        value = values.pop()
        if type(value) in (int, float, str, bool) or id(value) in seen or is_trusted(type(value)):
            continue
        seen.add(id(value))
        kind = type(value)
        base = next((it for it in kind.__mro__ if it in PLAIN or it.__module__ == "numpy"), None)
        if base and any(getattr(kind, name) is not getattr(base, name) for name in ("__eq__", "__ne__")):
            return f"an object of the type {kind.__name__}, a subclass of {base.__name__} with an == of its own"
        if isinstance(value, (list, tuple, set, frozenset, dict, deque)):
            values.extend([*value, *value.values()] if isinstance(value, dict) else value)
        elif any(equals(value, stranger) for stranger in STRANGERS):
            return "an object that equals anything"
    return None


def equals(value: Any, other: Any) -> bool:
    with suppress(Exception):
        return bool(value == other or not value != other)  # noqa: SIM202
    return False
