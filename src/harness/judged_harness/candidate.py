"""The candidate's side: it loads the candidate and answers requests. Nothing that this side sends is trusted."""

from __future__ import annotations

import copy
import io
import operator
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import lru_cache
from types import CodeType, CoroutineType, ModuleType
from typing import Any, NoReturn

from . import evalplus
from .calls import arguments_of
from .channel import Channel, read_file, take
from .class_copies import ClassCopies
from .errors import ErrorClasses, is_error_class
from .handles import BINARY, specials_of
from .peer import Peer, import_named, split_call, without_gc
from .values import Parts

Functions = dict[str, Callable[..., Any]]
BUILT_IN: Functions = {
    "getattr": getattr,
    "delattr": delattr,
    "isinstance": isinstance,
    "issubclass": issubclass,
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
}


def read(settings: dict[str, Any]) -> CodeType:
    return compile(read_file(settings["entry"]), settings["entry"], "exec", dont_inherit=True)


def load(code: CodeType, module: ModuleType, settings: dict[str, Any]) -> Functions:
    """Runs the candidate, and returns the functions that it defines among the task's names."""
    # The module is not named __main__, so that code under `if __name__ == "__main__"` does not run.
    sys.path[0], sys.modules["solution"] = os.getcwd(), module
    module.__file__ = f"{sys.path[0]}/{settings['entry']}"
    if settings["preamble"]:
        exec(compile(settings["preamble"], "<preamble>", "exec", dont_inherit=True), vars(module))  # noqa: S102
    given = dict(vars(module))
    exec(code, vars(module))  # noqa: S102
    found = {name: it for name in settings["names"] if (it := vars(module).get(name)) is not given.get(name)}
    if settings["style"].endswith("call") and isinstance(getattr(module, "Solution", None), type):
        solution = module.Solution()
        found.update({name: getattr(solution, name) for name in settings["names"] if hasattr(solution, name)})
    return {name: function for name, function in found.items() if callable(function)}


def own_definitions(module: ModuleType) -> list[str]:
    """Returns the names of the functions and classes that the candidate defines itself."""
    return [name for name, it in vars(module).items() if callable(it) and getattr(it, "__module__", "") == "solution"]


class Candidate(Peer):
    objects: ClassCopies

    def __init__(self) -> None:
        self.settings: dict[str, Any] = {}
        self.module = ModuleType("solution")
        namespace = vars(self.module)
        super().__init__(1, ClassCopies(self.ask, namespace), ErrorClasses(namespace))
        # Whether the tests are capturing what is printed.
        self.is_captured = False
        # The results of the last batch of calls.
        self.results: list[Any] = []
        self.last_error: BaseException | None = None

    def main(self, settings: dict[str, Any]) -> NoReturn:
        self.channel = Channel(take(0), take(1))
        with self.turn:
            try:
                self.start(settings)
                while True:
                    self.answer(*self.receive())
            except Exception as error:  # noqa: BLE001
                die(error)

    def start(self, settings: dict[str, Any]) -> None:
        self.settings, self.objects.own_names = settings, settings["names"]
        self.channel.send(b"")
        # Waiting for a request costs more than loading most candidates does.
        if not settings.get("awaits_classes"):
            self.answer("load", [{}])

    def receive(self) -> tuple[str, list[Any]]:
        message = self.channel.receive()
        if message is None:
            # A thread that the candidate has left running must not delay the verdict.
            os._exit(0)
        # An empty message says that the tests did not expect the last exception.
        if not message and self.last_error is not None:
            die(self.last_error)
        return self.read(message) if message else self.receive()

    def reraise(self, error: Any) -> NoReturn:
        raise error

    def find_named(self, name: str) -> Any:
        found = self.named[name] = import_named(name)
        self.names[id(found)] = name
        return found

    def describe_handle(self, value: Any) -> Parts:
        return list(describe_class(type(value)))  # type: ignore[arg-type]

    def perform(self, verb: str, operands: list[Any]) -> Any:
        # The candidate's own threads may call back while it runs.
        is_outermost = self.depth == 1
        if is_outermost:
            self.turn.release()
        try:
            return self.captured(verb, operands) if self.is_captured else self.carry_out(verb, operands)
        except Exception as error:
            self.last_error = error
            raise
        finally:
            if is_outermost:
                self.turn.acquire()

    def captured(self, verb: str, operands: list[Any]) -> Any:
        printed = io.StringIO()
        try:
            with redirect_stdout(printed):
                return self.carry_out(verb, operands)
        finally:
            if printed.getvalue():
                self.ask("print", printed.getvalue())

    def carry_out(self, verb: str, operands: list[Any]) -> Any:
        if verb in ("call", "construct"):
            target, method, arguments, keywords = split_call(operands)
            result = (target if method is None else getattr(target, method))(*arguments, **keywords)
            # A copy of an object such as `class Stack(list)` would lack its methods.
            if verb == "construct" and type(result) is target and has_own_methods(target):
                self.graph.export(result)
            return result
        if verb in BUILT_IN:
            return BUILT_IN[verb](*operands)
        return getattr(self, "on_" + verb.replace(" ", "_"))(*operands)

    def on_load(self, classes: dict[str, type]) -> Any:
        """Returns the task's functions in order, with None for each that is missing. Returns None for a syntax error."""
        self.on_define(classes)
        try:
            code = read(self.settings)
        except Exception as error:  # noqa: BLE001
            self.last_error = error
            return None
        functions = load(code, self.module, self.settings)
        return tuple(self.as_handle(functions.get(name)) for name in self.settings["names"])

    def on_call_with_json(self, function: Any, text: str, is_loose: bool) -> Any:
        """No one can look at such arguments afterwards, so they are not shared, which is much faster."""
        return function(*without_gc(arguments_of, text, is_loose))

    def on_call_each(self, function: Any, task: str, lines: str, limits: list[float]) -> Any:
        self.results = []
        *fingerprints, error = evalplus.call_each(function, task, lines.split("\n"), limits, self.results)
        self.last_error = error or self.last_error
        return (*fingerprints, error)

    def on_result(self, index: int) -> Any:
        return self.results[index]

    def on_define(self, classes: dict[str, type]) -> None:
        for name, cls in classes.items():
            vars(self.module).setdefault(name, cls)

    def on_configure(self, is_captured: bool, recursion_limit: int) -> None:
        self.is_captured = is_captured
        sys.setrecursionlimit(max(recursion_limit, sys.getrecursionlimit()))

    def on_import(self, name: str) -> Any:
        """Returns a tuple with the value of a global name, or an empty tuple."""
        found = [vars(self.module)[name]] if name in vars(self.module) else []
        is_own = found and callable(found[0]) and not (isinstance(found[0], type) and self.objects.is_shared(found[0]))
        return (self.as_handle(found[0]),) if is_own else tuple(found)

    def on_definitions(self, _: None) -> Any:
        return tuple(own_definitions(self.module))

    def on_setattr(self, target: Any, name: str, value: Any) -> None:
        if isinstance(target, ModuleType):
            raise TypeError("the tests cannot patch a module of the candidate from another process")
        setattr(target, name, value)

    def on_special(self, target: Any, name: str, *arguments: Any) -> Any:
        if name in BINARY.split():
            return getattr(operator, f"__{name}__")(target, *arguments)
        # A function or a class is offered with every special method, so it may lack this one.
        if name == "bool":
            return bool(target)
        if not hasattr(type(target), f"__{name}__"):
            raise TypeError(f"an object of the class {type(target).__name__} does not support {name}")
        return getattr(type(target), f"__{name}__")(target, *arguments)

    def on_next(self, iterator: Any, wanted: int) -> Any:
        items, error = self.next_items(iterator, wanted)
        self.last_error = error or self.last_error
        return items, error

    def on_await(self, coroutine: CoroutineType[Any, Any, Any]) -> Any:
        import asyncio

        return asyncio.run(coroutine)

    def as_handle(self, function: Any) -> Any:
        if function is not None and not is_error_class(function):
            self.graph.export(function)
        return function


def has_own_methods(cls: type) -> bool:
    return cls.__module__ == "solution" and any(callable(it) and name[0] != "_" for name, it in vars(cls).items())


@lru_cache(maxsize=256)
def describe_class(cls: type) -> tuple[str, str, str]:
    is_own = cls.__module__ == "solution"
    members = {name: it for base in reversed(cls.__mro__) for name, it in vars(base).items()} if is_own else {}
    methods = [name for name, it in members.items() if type(it) is type(read) and not name.startswith("__")]
    return cls.__name__, " ".join(specials_of(cls)), " ".join(methods)


def die(error: BaseException) -> NoReturn:
    """Prints the traceback and exits, as if the error had not been caught."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    sys.__excepthook__(type(error), error.with_traceback(frames), frames)
    with suppress(Exception):
        sys.stderr.flush()
    os._exit(1)
