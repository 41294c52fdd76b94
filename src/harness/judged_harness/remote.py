"""The tests' end of the connection to the candidate. It trusts nothing that the candidate's side sends."""

from __future__ import annotations

import io
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from . import graph
from .channel import TooLong
from .errors import ErrorClasses, describe, ends_early, is_error_class, throw
from .handles import COMPARING_METHODS, GUARDED, SPECIALS, Handle, is_handle
from .peer import Peer, import_named, split_call
from .task_classes import TASK_MODULES, TaskClasses, methods_of
from .values import Kind, Parts

if TYPE_CHECKING:
    from .trial import Trial

GARBLED = "it wrote to the pipe that carries its results"
# The methods that the candidate can call on these objects of the tests.
METHODS: dict[type, str] = {
    io.IOBase: "read readline readlines write writelines seek tell flush close getvalue readable writable seekable",
    random.Random: "random randint randrange choice choices sample shuffle uniform gauss getrandbits seed",
}
# The tests' own iterators, which are read ahead, must not be asked for more than this at once.
MAX_ITEMS = 4_096
# The list of a candidate's functions is shorter than this many bytes.
MAX_PLAIN_LOAD = 4_096
ANY_FUNCTION = ["function", " ".join(it for it in SPECIALS if it != "next"), ""]


class RemoteCandidate(Peer):
    objects: TaskClasses

    def __init__(self, trial: Trial) -> None:
        super().__init__(0, TaskClasses(trial.namespace), ErrorClasses(trial.namespace))
        self.trial, self.doing = trial, "before it was loaded"
        self.is_loading = False
        # Whether loading the candidate brought more than its functions. That may have used up much of the tests' limits.
        self.has_costly_load = False
        # The names that the task itself defines as functions.
        self.function_names: list[str] = []
        self.raised: BaseException | None = None
        self.configuration = (False, sys.getrecursionlimit())

    def load(self) -> dict[str, Any]:
        """Loads the candidate, and returns its functions and classes among the task's names."""
        names = self.trial.settings["names"]
        self.function_names = [name for name in names if type(self.trial.namespace.get(name)) is FunctionType]
        GUARDED.update(COMPARING_METHODS)
        # Every function is offered with every special method, so that the candidate has no say in what the tests can
        # do before they first call it.
        self.is_loading = True
        try:
            is_awaited = self.trial.settings.get("awaits_classes")
            found = super().ask("load", self.classes_to_offer()) if is_awaited else self.await_reply()
        except Exception as error:  # noqa: BLE001
            self.give_up()
            self.trial.rule("raised", f"loading it raised {describe(error)}")
        self.is_loading = False
        if found is None:
            self.give_up()
            self.trial.rule("unreadable", "")
        if type(found) is not tuple or not all(it is None or is_handle(it) or is_error_class(it) for it in found):
            self.trial.rule("raised", GARBLED)
        return {name: self.labelled(it, name) for name, it in zip(names, found) if it is not None}

    def classes_to_offer(self) -> dict[str, type]:
        # A class that the candidate has to write is offered only if it does nothing but hold data.
        names, found = self.trial.settings["names"], self.objects.to_offer()
        GUARDED.update(method for name, it in found.items() if name not in names for method in methods_of(it))
        return {name: it for name, it in found.items() if name not in names or not methods_of(it)}

    def labelled(self, value: Any, name: str) -> Any:
        # If the candidate has given one object two names, the name of a function counts.
        if is_handle(value) and (" " in value._judged_link.label or not name[:1].isupper()):
            value._judged_link.label = name
        return value

    def give_up(self) -> None:
        """Makes the candidate's side print the traceback of its last exception, and exit."""
        self.channel.send(b"")

    def ask(self, verb: str, *operands: Any) -> Any:
        with self.turn:
            self.trial.note_use()
            if self.depth == 0:
                self.prepare()
            return super().ask(verb, *operands)

    def prepare(self) -> None:
        """Tells the candidate's side what has changed around the tests since the last request."""
        configuration = (sys.stdout is not sys.__stdout__, sys.getrecursionlimit())
        if configuration != self.configuration:
            self.configuration = configuration
            super().ask("configure", *configuration)
        if classes := self.classes_to_offer():
            super().ask("define", classes)

    def call(self, target: Any, method: str | None, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        name = method or target._judged_link.label
        # By convention, the name of a class starts with a capital. The name is the tests' own, so it can be trusted.
        is_class = method is None and name[:1].isupper() and name not in self.function_names
        self.doing, self.trial.last_call = f"during a call of {name}", None
        operands = [target, method, len(keywords), *arguments, *keywords.values(), *keywords]
        result = self.ask("construct" if is_class else "call", *operands)
        self.trial.last_call = (name, arguments, keywords, result)
        if not is_handle(result):
            return result
        result._judged_link.is_instance |= is_class
        return self.awaited(result) if type(result).__name__ == "coroutine" else result

    async def awaited(self, coroutine: Handle) -> Any:
        return self.ask("await", coroutine)

    def copy(self, handle: Handle, depth: str) -> Any:
        return self.ask(depth, handle)

    def describe(self, items: Any, operands: Any) -> graph.Draft:
        try:
            return super().describe(items, operands)
        except BaseException as error:  # noqa: BLE001
            self.trial.rule_on(error)
        finally:
            self.objects.offering = []

    def receive(self) -> tuple[str, list[Any]]:
        try:
            # A reply also carries the arguments that have changed.
            message = self.channel.receive(self.trial.settings["max_size"] + 2 * self.channel.largest_sent)
        except TooLong:
            self.trial.rule("too_large", "its result is larger than the output limit")
        except BaseException as error:  # noqa: BLE001
            self.trial.rule_on(error)
        if message is None:
            self.trial.rule("raised", f"it ended {self.doing}")
        try:
            if self.is_loading and not has_only_handles(message):
                self.has_costly_load = True
            word, values = self.read(message)
            if type(word) is not str or not values:
                raise ValueError("a message is empty")
        except Exception as error:  # noqa: BLE001
            self.trial.rule("raised", f"{GARBLED}, or gave a value that cannot be built: {describe(error)}")
        return word, values

    def reraise(self, error: Any) -> NoReturn:
        if not issubclass(type(error), BaseException):
            self.trial.rule("raised", GARBLED)
        self.raised = RuntimeError(f"it raised {type(error).__name__}") if ends_early(type(error)) else error
        throw(self.raised)

    def handle(self, number: int, parts: Parts) -> Any:
        return super().handle(number, ANY_FUNCTION if self.is_loading else parts)

    def kind_of(self, value: Any) -> Kind | None:
        if id(value) not in self.names and (name := library_name(value)):
            self.named[name], self.names[id(value)] = value, name
        return super().kind_of(value)

    def describe_handle(self, value: Any) -> Parts:
        specials = ["call"] * callable(value) + ["next"] * isinstance(value, Iterator)
        return [type(value).__name__, " ".join(specials), callable_methods(value)]

    def perform(self, verb: str, operands: list[Any]) -> Any:
        """The candidate can call what the tests have passed, and iterate over it. It can read none of its attributes."""
        self.trial.note_use()
        if verb == "print":
            return sys.stdout.write(str.__str__(*operands))
        if verb == "read member":
            return self.objects.use_member(*operands)
        if verb == "write member":
            cls, name, instance, value = operands
            return self.objects.member(cls, name, instance).__set__(instance, value)
        if verb == "call member":
            cls, name, (instance, *arguments), keywords = split_call(operands)
            return self.objects.use_member(cls, str(name), instance)(*arguments, **keywords)
        if self.graph.numbers.get(id(operands[0])) in self.graph.exported:
            if verb == "next":
                return self.next_items(operands[0], min(operands[1], MAX_ITEMS))
            if verb == "call":
                target, method, arguments, keywords = split_call(operands)
                return self.callable(target, method)(*arguments, **keywords)
        raise AttributeError("an object of the tests can only be called or iterated over")

    def callable(self, target: Any, method: str | None) -> Callable[..., Any]:
        if method is None:
            return target  # type: ignore[no-any-return]
        if method in callable_methods(target).split():
            return getattr(target, method)  # type: ignore[no-any-return]
        raise AttributeError(f"the method {method} of an object of the tests cannot be called")


def has_only_handles(message: bytes) -> bool:
    return len(message) <= MAX_PLAIN_LOAD and all(it[1] in (graph.HANDLE, "tuple") for it in graph.decode(message)[2])


def callable_methods(value: Any) -> str:
    return " ".join(methods for kind, methods in METHODS.items() if isinstance(value, kind))


def library_name(value: Any) -> str | None:
    """Returns the name of a module, or of a function or a class of a library. The candidate then uses its own."""
    cls = type(value)
    if cls is ModuleType:
        module, path = value.__name__, ""
    elif cls is MethodDescriptorType:
        module, path = value.__objclass__.__module__, value.__qualname__
    elif cls in (FunctionType, BuiltinFunctionType) or (issubclass(cls, type) and not is_error_class(value)):
        module, path = value.__module__, value.__qualname__
    else:
        return None
    if module in sys.modules and module not in (*TASK_MODULES, "solution") and not module.startswith(__package__):
        with suppress(AttributeError):
            if import_named(f"{module}:{path}") is value:
                return f"{module}:{path}"
    return None
