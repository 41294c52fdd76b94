"""The tests' side. The candidate's functions are stand-ins that call across to its sandbox."""

from __future__ import annotations

import _thread
import builtins
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from .candidate import Functions
from .line import Line, TooLong, take
from .trial import Trial, describe, ends_early, throw
from .values import NotPlain, decode, encode

# What each reply holds after its first word.
REPLIES: dict[str, tuple[type, ...]] = {
    "started": (),
    "unreadable": (),
    "loaded": (list,),
    "returned": (object,),
    "not_plain": (str,),
    "raised": (list, list),
}
GARBLED = "it wrote to the pipe that carries its results"


class Apart(Trial):
    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings, take(2))
        self.line = Line()
        self.turn = _thread.allocate_lock()
        self.raised: BaseException | None = None

    def functions(self) -> Functions:
        if self.line.receive() is None:
            self.rule("absent", "")
        self.tell("exposed")
        word, *rest = self.receive("before it was loaded")
        if word == "unreadable":
            self.rule("unreadable", "")
        if word == "raised":
            self.rule("raised", f"loading it raised {describe(self.rebuilt(*rest))}")
        if word != "loaded":
            self.rule("raised", GARBLED)
        self.tell("alone")
        return {name: self.stand_in(name) for name in self.settings["names"] if name in rest[0]}

    def stand_in(self, name: str) -> Callable[..., Any]:
        own = self.namespace.get(name)
        # The candidate's exceptions of this name arrive as the task's.
        if isinstance(own, type) and issubclass(own, Exception):
            return own

        def function(*arguments: Any, **keywords: Any) -> Any:
            with self.turn:
                return self.call(name, arguments, keywords)

        function.__name__ = function.__qualname__ = name
        return function

    def call(self, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        try:
            request = encode([name, list(arguments), keywords])
        except NotPlain as error:
            self.rule("broken", f"they pass {name} {error}, which cannot cross to the candidate")
        if not self.was_used:
            self.was_used = True
            self.tell("exposed")
        self.line.send(request)
        word, *rest = self.receive(f"during a call of {name}")
        if word == "returned":
            self.last_call = (name, arguments, rest[0])
            return rest[0]
        if word == "not_plain":
            self.rule("failed", f"{name} gave {rest[0]}, and only plain values are compared")
        if word != "raised":
            self.rule("raised", GARBLED)
        self.last_call, self.raised = None, self.rebuilt(*rest)
        throw(self.raised)

    def receive(self, when: str) -> list[Any]:
        try:
            message = self.line.receive(self.settings["most"])
        except TooLong:
            self.rule("too_large", "its result is larger than the output limit")
        if message is None:
            self.rule("raised", f"it ended {when}")
        with suppress(Exception):
            word, *rest = decode(message)
            if len(rest) == len(REPLIES[word]) and all(map(isinstance, rest, REPLIES[word])):
                return [word, *rest]
        self.rule("raised", f"{GARBLED}, or gave one that is nested too deeply")

    def rebuilt(self, kinds: list[Any], arguments: list[Any]) -> Exception:
        """As the nearest of its classes that the tests know. No code of that class runs."""
        for names in kinds:
            with suppress(Exception):
                kind = self.known(*names)
                if issubclass(kind, Exception):
                    if ends_early(kind):
                        return RuntimeError(f"it raised {kind.__name__}")
                    error: Exception = kind.__new__(kind, *arguments)
                    error.args = tuple(arguments)
                    return error
        return Exception(*arguments)

    def known(self, module: str, name: str) -> Any:
        if module == "solution":
            return self.namespace[name]
        return vars(sys.modules.get(module, builtins))[name]

    def is_the_candidates(self, error: BaseException) -> bool:
        if error is self.raised:
            # It then ends with its traceback.
            self.line.send(b"")
        return super().is_the_candidates(error)


def main(settings: dict[str, Any]) -> NoReturn:
    Apart(settings).run()
