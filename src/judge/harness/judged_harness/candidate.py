"""The candidate's side: it loads the candidate, and answers calls. Nothing that it says is trusted."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, ModuleType
from typing import Any, NoReturn

from .line import Line
from .values import NotPlain, decode, encode

Functions = dict[str, Callable[..., Any]]


def read(settings: dict[str, Any]) -> CodeType:
    with open(settings["entry"], "rb", 0) as file:
        return compile(file.read(), settings["entry"], "exec", dont_inherit=True)


def load(code: CodeType, settings: dict[str, Any]) -> Functions:
    """Gives those of the task's names that it defines."""
    sys.path[0] = os.getcwd()
    # Not as __main__, so a demonstration at its end stays out of it.
    module = sys.modules["solution"] = ModuleType("solution")
    module.__file__ = os.path.abspath(settings["entry"])
    exec(code, vars(module))  # noqa: S102
    owners: list[Any] = [module]
    if settings["style"] != "script" and isinstance(getattr(module, "Solution", None), type):
        owners.append(module.Solution())
    found = [(name, getattr(owner, name, None)) for owner in owners for name in settings["names"]]
    return {name: function for name, function in found if callable(function)}


def main(settings: dict[str, Any]) -> NoReturn:
    line = Line()
    line.send(encode(["started"]))
    last: Exception | None = None
    functions: Functions = {}
    try:
        code = read(settings)
    except Exception as error:  # noqa: BLE001
        line.send(encode(["unreadable"]))
        die(error)
    try:
        functions = load(code, settings)
        line.send(encode(["loaded", list(functions)]))
    except Exception as error:  # noqa: BLE001
        line.send(raised(error))
        die(error)
    while (request := line.receive()) is not None:
        if not request and last is not None:
            die(last)
        name, arguments, keywords = decode(request)
        try:
            reply = encode(["returned", functions[name](*arguments, **keywords)])
        except NotPlain as error:
            reply = encode(["not_plain", str(error)])
        except Exception as error:  # noqa: BLE001
            last, reply = error, raised(error)
        line.send(reply)
    # A thread that it has left running must not hold up the verdict.
    os._exit(0)


def raised(error: Exception) -> bytes:
    kinds = [[kind.__module__, kind.__name__] for kind in type(error).__mro__]
    with suppress(Exception):
        return encode(["raised", kinds, list(error.args)])
    return encode(["raised", kinds, []])


def die(error: Exception) -> NoReturn:
    """Ends as if nothing had caught it."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    sys.__excepthook__(type(error), error.with_traceback(frames), frames)
    with suppress(Exception):
        sys.stderr.flush()
    os._exit(1)
