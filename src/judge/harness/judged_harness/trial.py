"""Runs a case's tests on a candidate's functions, wherever those are, and gives the one ruling."""

from __future__ import annotations

import builtins
import json
import os
import random
import reprlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, ModuleType, TracebackType
from typing import Any, NoReturn

from .candidate import Functions

TESTS, HELPERS = "<tests>", "<helpers>"
MOST_MESSAGE = 2_000
BRIEF = reprlib.Repr()
BRIEF.maxstring = BRIEF.maxother = 200
BRIEF.maxlist = BRIEF.maxtuple = BRIEF.maxset = BRIEF.maxdict = 20


class Trial:
    def __init__(self, settings: dict[str, Any], judge: int) -> None:
        self.settings = settings
        self.judge = judge
        self.source = ""
        self.was_used = False
        self.last_call: tuple[str, tuple[Any, ...], Any] | None = None
        self.module = ModuleType("helpers")
        self.namespace = vars(self.module)
        # A copy, which a candidate in the same process does not patch along with the module.
        self.namespace["__builtins__"] = dict(vars(builtins))
        self.write, self.exit, self.quote = os.write, os._exit, json.encoder.encode_basestring_ascii

    def functions(self) -> Functions:
        raise NotImplementedError

    def is_the_candidates(self, error: BaseException) -> bool:
        return any(frame.tb_frame.f_code is throw.__code__ for frame in frames(error))

    def compile_tests(self) -> CodeType:
        return compile(self.source, TESTS, "exec", dont_inherit=True)

    def run(self) -> NoReturn:
        try:
            self.test()
        except BaseException as error:  # noqa: BLE001
            self.rule_on(error)
        if self.was_used:
            self.rule("passed", "")
        self.rule("broken", "they never call the candidate")

    def test(self) -> None:
        self.source, answer = (self.read(name) for name in ("input", "answer"))
        is_script = self.settings["style"] == "script"
        code = self.compile_tests() if is_script else None
        if is_script and "unittest" in self.source:
            from . import suites

            suites.make_failures_raise()
        random.seed(self.settings["seed"])
        # Not as __main__, so a demonstration at their end stays out of it.
        sys.modules["helpers"] = self.module
        for helpers in (self.settings["prompt"], self.settings["helpers"]):
            exec(compile_helpers(helpers), self.namespace)  # noqa: S102
        self.module.__name__, sys.modules["__main__"] = "__main__", sys.modules.pop("helpers")
        arguments, answers = ([], []) if is_script else (json_lines(self.source), json_lines(answer))
        if not is_script and len(answers) != 1:
            self.rule("broken", "the answer is not one line of JSON")

        functions = self.functions()
        # Or else the tests might find the name among their helpers, or the builtins.
        functions = {name: functions.get(name, partial(self.miss, name)) for name in self.settings["names"]}
        if code is not None:
            self.namespace.update(functions)
            exec(code, self.namespace)  # noqa: S102
        else:
            self.compare(functions, arguments, answers[0])

    def compare(self, functions: Functions, arguments: list[Any], answer: Any) -> None:
        is_loose = self.settings["style"] == "loose_call"
        if is_loose and arguments:
            arguments[0] = with_whole_keys(arguments[0])
        result = functions[self.settings["names"][0]](*arguments)
        results, answers = [list(result) if isinstance(result, tuple) else result], [answer]
        if is_loose:
            if isinstance(result, (list, tuple)):
                results.append([list(item) if isinstance(item, tuple) else item for item in result])
            answers += answer if isinstance(answer, list) and len(answer) == 1 else []
            answers += [with_whole_keys(each) for each in answers]
        if not any(each in answers for each in results):
            self.rule("failed", f"{self.described_call()}, not {brief(answer)}")

    def read(self, name: str) -> str:
        with open(name, "rb", 0) as file:
            return file.read().decode().removeprefix("\ufeff")

    def rule_on(self, error: BaseException) -> NoReturn:
        lines = [frame.tb_lineno for frame in frames(error) if frame.tb_frame.f_code.co_filename == TESTS]
        text = "".join(self.source.split("\n")[lines[-1] - 1 : lines[-1]]).strip() if lines else ""
        place = f"line {lines[-1]}: {text[:500]}\n" if lines else ""
        what = place + describe(error)
        if self.is_the_candidates(error):
            self.rule("raised", what)
        if isinstance(error, SystemExit) and not error.code:
            self.rule("broken", place + "they exit before their end")
        if not self.was_used or self.is_a_slip(error):
            self.rule("broken", what)
        self.rule("failed", f"{what}\n{self.described_call()}")

    def is_a_slip(self, error: BaseException) -> bool:
        """Whether no result can explain it: their own code needs a module that is missing, or a name that it never sets."""
        files = {frame.tb_frame.f_code.co_filename for frame in frames(error)}
        if "<string>" in files or not isinstance(error, (NameError, ImportError)):
            return False
        if isinstance(error, ImportError):
            return True
        import ast

        names = [node for node in ast.walk(ast.parse(self.source)) if isinstance(node, ast.Name)]
        is_set = any(isinstance(name.ctx, ast.Store) and f"'{name.id}'" in str(error) for name in names)
        return not is_set and not isinstance(error, UnboundLocalError)

    def miss(self, name: str, /, *_: Any, **__: Any) -> NoReturn:
        self.rule("raised", f"it defines no function {name}")

    def described_call(self) -> str:
        if self.last_call is None:
            return ""
        name, arguments, result = self.last_call
        return f"{name}({', '.join(map(brief, arguments))}) gave {brief(result)}"

    def tell(self, word: str, message: str = "") -> None:
        text = self.quote(message[:MOST_MESSAGE].strip().encode("utf-8", "replace").decode())
        self.write(self.judge, f"\n{self.settings['token']} {word} {text}\n".encode())

    def rule(self, word: str, message: str) -> NoReturn:
        """Ends the process, so that no `except` in the tests can go on past it."""
        self.tell(word, message)
        self.exit(0)


def throw(error: BaseException) -> NoReturn:
    """Raises what the candidate raised. This frame marks it as such."""
    raise error


def ends_early(kind: type) -> bool:
    """Whether such an exception could end a loop or a test with no fault."""
    is_ordinary = issubclass(kind, Exception) and not issubclass(kind, (StopIteration, StopAsyncIteration))
    return not is_ordinary or any(base.__module__.startswith("unittest") for base in kind.__mro__)


def compile_helpers(source: str) -> CodeType:
    """A prompt may end with a function's first line."""
    try:
        return compile(source, HELPERS, "exec", dont_inherit=True)
    except IndentationError:
        return compile(f"{source}\n{' ' * 32}pass", HELPERS, "exec", dont_inherit=True)


def json_lines(text: str) -> list[Any]:
    return [json.loads(line, parse_int=whole) for line in text.split("\n") if line.strip()]


def whole(digits: str) -> int:
    """Python refuses to read more than 4,300 digits at once."""
    if len(digits) <= 4_000:
        return int(digits)
    if digits.startswith("-"):
        return -whole(digits[1:])
    half = len(digits) // 2
    return int(whole(digits[:-half]) * 10**half + whole(digits[-half:]))


def with_whole_keys(value: Any) -> Any:
    """JSON has turned them into strings."""
    with suppress(ValueError):
        if isinstance(value, dict):
            return {int(key): item for key, item in value.items()}
    return value


def frames(error: BaseException) -> Iterator[TracebackType]:
    frame = error.__traceback__
    while frame:
        yield frame
        frame = frame.tb_next


def describe(error: BaseException) -> str:
    with suppress(Exception):
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    return type(error).__name__


def brief(value: Any) -> str:
    with suppress(Exception):
        return BRIEF.repr(value)[:500]
    return f"an object of the type {type(value).__name__}"
