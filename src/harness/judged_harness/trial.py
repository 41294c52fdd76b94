"""Runs a case's tests on a candidate's functions, in this process or another, and reports one ruling."""

from __future__ import annotations

import json
import os
import random
import re
import reprlib
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, ModuleType
from typing import Any, NoReturn

from . import calls
from .candidate import Functions
from .channel import read_file
from .errors import TooSlow, describe, frames, throw
from .handles import is_handle
from .slips import TESTS, is_at_the_end, is_slip, is_unavoidable
from .tally import TALLY, Tally, assertion_lines, count_assertions, passed_before

HELPERS = "<helpers>"
MAX_MESSAGE = 2_000
# The tests exit with this status if their error looks like a bug of their own, although the candidate may have led to it.
SUSPECT = 3
MAY_DEFINE_TESTS = re.compile(r"def\s+test|class\s+Test|unittest|pytest")


class Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxstring = self.maxother = 200
        self.maxlist = self.maxtuple = self.maxset = self.maxdict = 20

    def repr1(self, x: Any, level: int) -> str:
        return str(x._judged_link.label) if is_handle(x) else super().repr1(x, level)


class Trial:
    def __init__(self) -> None:
        self.settings: dict[str, Any] = {}
        # The descriptor to which the ruling is written.
        self.judge = -1
        self.source = ""
        self.was_used = False
        self.tally = Tally(self.described_call)
        # The lines of the assertions that are being run, if the tally does not see them.
        self.lines: list[int] = []
        self.brief = brief
        # What the tests take from the candidate, by name, and the names that the candidate lacks.
        self.taken: Functions = {}
        self.missing: list[str] = []
        # The name, the arguments, the keywords and the result.
        self.last_call: tuple[str, tuple[Any, ...], dict[str, Any], Any] | None = None
        self.module = ModuleType("helpers")
        self.namespace = vars(self.module)
        self.write, self.quote = os.write, json.encoder.encode_basestring_ascii
        self.exit: Callable[[int], NoReturn] = os._exit

    def functions(self) -> Functions:
        """Loads the candidate, makes it importable as `solution`, and returns its functions among the task's names."""
        raise NotImplementedError

    def call_with_json(self, function: Any, arguments: list[Any], is_loose: bool) -> Any:
        """Calls a function with the arguments that have been read from `source`."""
        return function(*arguments)

    def after_prompt(self) -> None:
        """This is called when the prompt has run, and the helpers have not."""

    def is_the_candidates(self, error: BaseException) -> bool:
        if isinstance(error, ImportError) and error.name == "solution":
            return True
        # After `from solution import *`, a missing name may be one that the candidate should have defined.
        if isinstance(error, NameError) and not self.settings["names"] and "solution import *" in self.source:
            return True
        return any(frame.tb_frame.f_code is throw.__code__ for frame in frames(error))

    def compile_tests(self, source: Any) -> CodeType:
        """`source` is the script's text or its syntax tree."""
        return compile(source, TESTS, "exec", dont_inherit=True)

    def run(self, settings: dict[str, Any], judge: int) -> NoReturn:
        self.settings, self.judge = settings, judge
        try:
            self.tally.runs_all = settings["runs_all"]
            {"script": self.run_script, "evalplus": self.run_evalplus}.get(settings["style"], self.run_calls)()
            if self.tally.first:
                raise self.tally.first[0]
        except BaseException as error:  # noqa: BLE001
            self.rule_on(error)
        if self.was_used:
            self.rule("passed", "")
        if self.missing:
            self.miss(self.missing[0])
        self.rule("broken", "they never call the candidate")

    def run_helpers(self) -> None:
        random.seed(self.settings["seed"])
        # The module is not named __main__ yet, so that code under `if __name__ == "__main__"` does not run.
        sys.modules["helpers"] = self.module
        exec(compile_helpers(self.settings["prompt"]), self.namespace)  # noqa: S102
        self.after_prompt()
        exec(compile_helpers(self.settings["helpers"]), self.namespace)  # noqa: S102
        self.module.__name__, sys.modules["__main__"] = "__main__", self.module

    def prepare(self) -> Functions:
        self.run_helpers()
        functions = self.functions()
        self.missing += [name for name in self.settings["names"] if name not in functions]
        # A missing function gets a stub. Otherwise the tests might find its name among their helpers or the builtins.
        self.taken = {name: functions.get(name, partial(self.miss, name)) for name in self.settings["names"]}
        return self.taken

    def run_script(self) -> None:
        self.source = self.read("input")
        source: Any = self.source
        lines, discovery = assertion_lines(source), None
        self.tally.expected, counts_each = len(lines), self.tally.runs_all and len(lines) > 1
        if counts_each or MAY_DEFINE_TESTS.search(source):
            import ast

            source = ast.parse(source, TESTS)
        if counts_each:
            self.namespace[TALLY] = self.tally
            count_assertions(source, lines)
        if MAY_DEFINE_TESTS.search(self.source):
            from .discovery import Discovery

            discovery = Discovery(self.source, self.namespace, self.tally)
            discovery.watch(source)
            discovery.adapt_runners()
        code = self.compile_tests(source)
        self.namespace.update(self.prepare())
        self.lines = [] if counts_each else lines
        try:
            exec(code, self.namespace)  # noqa: S102
        except SystemExit as end:
            if end.code or not is_at_the_end(end, self.source):
                raise
        self.tally.passed, self.lines = self.tally.passed + len(self.lines), []
        if discovery:
            discovery.run()

    def run_evalplus(self) -> None:
        raise NotImplementedError

    def read_evalplus(self) -> tuple[list[str], Any]:
        """Returns the lines of arguments, and the task's options."""
        getattr(sys, "set_int_max_str_digits", int)(0)
        return self.read("input").strip().split("\n"), json.loads(self.read("answer"))

    def run_calls(self) -> None:
        """Runs one case, or several that share this process. It ends at the first that fails."""
        is_loose, functions = self.settings["style"] == "loose_call", None
        for source, answer_text in self.cases():
            self.source = source
            try:
                arguments, (answer,) = calls.arguments_of(self.source, is_loose), calls.json_lines(answer_text)
            except ValueError as error:
                self.rule(
                    "broken", f"the arguments are not lines of JSON, or the answer is not one line of JSON: {error}"
                )
            ((name, function),) = (functions := functions or self.prepare()).items()
            result = self.call_with_json(function, arguments, is_loose)
            self.last_call = (name, tuple(arguments), {}, result)
            if not calls.matches(result, answer, is_loose, self.settings["tolerances"]):
                self.rule("failed", f"{self.described_call()}, not {self.brief(answer)}")
            self.tally.passed += 1
            if self.settings.get("session"):
                self.tell("progress", f"{self.tally.passed} {self.tally.passed}")
                # The judge keeps only the end of what is told.
                self.tell("exposed")

    def cases(self) -> Iterator[tuple[str, str]]:
        if self.settings.get("session") is None:
            yield self.read("input"), self.read("answer")
            return
        offset, count = self.settings["session"]
        with open("cases", "rb") as file:
            file.seek(offset)
            for _ in range(count):
                yield text_of(file.read(int(file.readline()))), text_of(file.read(int(file.readline())))

    def read(self, name: str) -> str:
        return text_of(read_file(name))

    def note_use(self) -> None:
        self.was_used = True

    def rule_on(self, error: BaseException) -> NoReturn:
        self.tally.passed += passed_before(error, self.lines)
        error, call = self.tally.first or (error, self.described_call())
        if isinstance(error, TooSlow):
            self.rule("too_slow", str(error))
        lines = [frame.tb_lineno for frame in frames(error) if frame.tb_frame.f_code.co_filename == TESTS]
        text = "".join(self.source.split("\n")[lines[-1] - 1 : lines[-1]]).strip() if lines else ""
        place = f"line {lines[-1]}: {text[:500]}\n" if lines else ""
        is_early_exit = isinstance(error, SystemExit) and not error.code
        what = place + ("they exit before their end" if is_early_exit else describe(error))
        if self.is_the_candidates(error):
            self.rule("raised", what)
        is_suspect = self.settings["style"] == "script" and self.was_used and is_slip(error, self.source)
        if is_suspect and is_unavoidable(error, self.source):
            self.rule("broken", what)
        if self.missing and not self.was_used:
            self.miss(self.missing[0])
        if not self.was_used:
            self.rule("broken", what)
        self.rule("failed", f"{what}\n{call}", is_suspect)

    def miss(self, name: str, /, *_: Any, **__: Any) -> NoReturn:
        self.rule("raised", f"it defines no function {name}")

    def described_call(self) -> str:
        if self.last_call is None:
            return ""
        name, arguments, keywords, result = self.last_call
        shown = [*map(brief, arguments), *(f"{key}={brief(value)}" for key, value in keywords.items())]
        return f"{name}({', '.join(shown)}) gave {brief(result)}"

    def tell(self, word: str, message: str = "") -> None:
        text = self.quote(message[:MAX_MESSAGE].strip().encode("utf-8", "replace").decode())
        self.write(self.judge, f"\n{self.settings['token']} {word} {text}\n".encode())

    def rule(self, word: str, message: str, is_suspect: bool = False) -> NoReturn:
        """Reports the ruling and ends the process, so that no `except` in the tests can continue after it."""
        if self.tally.total() and word != "broken":
            self.tell("progress", f"{self.tally.passed} {self.tally.total()}")
        self.tell(word, message)
        self.exit(SUSPECT if is_suspect and self.settings["side"] == "tests" else 0)


def text_of(data: bytes) -> str:
    return data.decode().removeprefix("\ufeff")


def compile_helpers(source: str) -> CodeType:
    """Compiles a prompt or helpers. A prompt may end with a function's first line, and then needs a body."""
    try:
        return compile(source, HELPERS, "exec", dont_inherit=True)
    except IndentationError:
        return compile(f"{source}\n{' ' * 32}pass", HELPERS, "exec", dont_inherit=True)


def brief(value: Any) -> str:
    with suppress(Exception):
        return Brief().repr(value)[:500]
    return f"an object of the type {type(value).__name__}"
