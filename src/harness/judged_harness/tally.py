"""Counts the tests within one case, so that a partly right candidate can get partial credit."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from .errors import frames
from .slips import TESTS

# The name under which a script's assertions find the tally.
TALLY = "__tally__"
CHECK = re.compile(r"^def +check *\(.*\n(?:[ \t]*(?:#.*)?\n)*([ \t]+)", re.MULTILINE)
ASSERTION = re.compile(r"^([ \t]*)assert\b(?! *True\b)", re.MULTILINE)


class Tally:
    """As a context manager, it runs one test. It goes on after a failure only if all tests are wanted."""

    def __init__(self, describe_call: Callable[[], str]) -> None:
        self.describe_call = describe_call
        self.passed = self.failed = self.expected = 0
        self.runs_all = False
        # The first failure, and the last call before it.
        self.first: tuple[BaseException, str] | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        self.add(error)
        return self.runs_all and isinstance(error, Exception)

    def add(self, error: BaseException | None) -> None:
        if error is None:
            self.passed += 1
        else:
            self.failed += 1
            self.first = self.first or (error, self.describe_call())

    def total(self) -> int:
        return max(self.expected, self.passed + self.failed)


def assertion_lines(source: str) -> list[int]:
    """Returns the lines of the assertions that are directly in the script, or directly in its function `check`."""
    check = CHECK.search(source)
    start, indent = (check.start(), check[1]) if check else (len(source), "")
    lines, line, position = [], 1, 0
    for found in ASSERTION.finditer(source):
        line, position = line + source.count("\n", position, found.start()), found.start()
        if not found[1] or (position > start and found[1] == indent):
            lines.append(line)
    return lines


def passed_before(error: BaseException, lines: list[int]) -> int:
    """Returns how many of these assertions had passed when the script raised the error."""
    own = [it for it in frames(error) if it.tb_frame.f_code.co_filename == TESTS]
    places = [it.tb_lineno for it in own if it.tb_frame.f_code.co_name in ("<module>", "check")]
    return sum(line < places[-1] for line in lines) if places else 0


def count_assertions(tree: Any, lines: list[int]) -> None:
    """Makes each assertion on these lines a test of its own, so that the script can go on if it fails."""
    import ast

    wanted = set(lines)
    for body in [tree.body, *(it.body for it in tree.body if isinstance(it, ast.FunctionDef) and it.name == "check")]:
        for index, statement in enumerate(body):
            if isinstance(statement, ast.Assert) and statement.lineno in wanted:
                item = ast.withitem(ast.Name(TALLY, ast.Load()))
                body[index] = ast.fix_missing_locations(ast.copy_location(ast.With([item], [statement]), statement))
