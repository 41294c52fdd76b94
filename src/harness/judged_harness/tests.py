"""The tests' side. Each of the candidate's functions is a handle that calls into the candidate's sandbox."""

from __future__ import annotations

import builtins
import json
import re
import sys
from types import ModuleType
from typing import Any, NoReturn

from . import evalplus
from .candidate import Functions
from .channel import Channel, take
from .errors import is_error_class, throw
from .handles import is_handle
from .remote import RemoteCandidate
from .task_classes import TASK_MODULES, methods_of
from .trial import Trial

# With these, a script can reach a name that its text does not have.
BY_STRING = {"dir", "eval", "exec", "globals", "locals", "vars"}


class Apart(Trial):
    def __init__(self) -> None:
        super().__init__()
        self.candidate = RemoteCandidate(self)
        self.solution = solution_module(self)

    def main(self, settings: dict[str, Any]) -> NoReturn:
        self.candidate.channel = Channel(take(0), take(1))
        self.run(settings, take(2))

    def after_prompt(self) -> None:
        # A sample may continue the prompt, so the prompt's classes are no secret.
        self.candidate.objects.open.update(self.candidate.objects.top_level().values())

    def functions(self) -> Functions:
        if self.candidate.channel.receive() is None:
            self.rule("absent", "")
        self.tell("exposed")
        # Helpers that define a tested name are a reference solution, whose constructors may do the candidate's work.
        helpers = self.settings["helpers"]
        if "class " in helpers and not any(f"def {name}(" in helpers for name in self.settings["names"]):
            self.candidate.objects.constructible.update(self.candidate.objects.top_level().values())
        functions = self.candidate.load()
        for name in self.settings["names"]:
            own = self.namespace.get(name)
            # The candidate's exceptions of this name are rebuilt as the task's class. And a candidate does not have to
            # repeat a class of the task that only holds data.
            if is_error_class(own) or (name not in functions and self.was_offered(own)):
                self.missing += [name] * (name not in functions)
                functions[name] = own
            elif name in functions and not is_handle(functions[name]):
                self.note_use()
        if not self.was_used and not self.candidate.has_costly_load:
            self.tell("alone")
        sys.modules["solution"] = self.solution
        return functions

    def call_with_json(self, function: Any, arguments: list[Any], is_loose: bool) -> Any:
        if not is_handle(function):
            return function(*arguments)
        self.candidate.doing = f"during a call of {function._judged_link.label}"
        return self.candidate.ask("call with json", function, self.source, is_loose)

    def run_evalplus(self) -> None:
        lines, options = self.read_evalplus()
        self.tally.expected = len(lines)
        ((name, function),) = self.prepare().items()
        if not is_handle(function):
            self.miss(name)
        # If the reference has failed, the file has a string that says how.
        if isinstance(expected := json.loads(self.read("expected")), str):
            self.rule("broken", expected)
        evalplus.Tests(self.candidate, name, self.namespace[name], options).run(function, lines, expected)

    def was_offered(self, value: Any) -> bool:
        return issubclass(type(value), type) and value in self.candidate.objects.offered and not methods_of(value)

    def note_use(self) -> None:
        if not self.was_used:
            self.was_used = True
            self.tell("exposed")

    def is_the_candidates(self, error: BaseException) -> bool:
        if error is self.candidate.raised:
            self.candidate.give_up()
        return super().is_the_candidates(error)


def solution_module(trial: Apart) -> ModuleType:
    """Returns the module that the tests get from `import solution`."""

    def is_free(name: str) -> bool:
        """Whether `import *` can take the name without replacing anything that the tests may rely on."""
        is_module = name in sys.modules or name in getattr(sys, "stdlib_module_names", ()) or name in ("np", "pytest")
        if hasattr(builtins, name) and re.search(rf"(?<![.\w]){name}\(", trial.source):
            trial.rule("raised", f"it defines {name}, but the tests call the builtin unless the task names {name}")
        return not (is_module or name.startswith("_") or name in trial.namespace or hasattr(builtins, name))

    def starred() -> list[str]:
        """Returns what `import *` takes if the task has no names. The script alone decides whether it needs anything."""
        unbound = unbound_names(trial.source)
        if unbound & BY_STRING or any(it not in trial.namespace and not hasattr(builtins, it) for it in unbound):
            return [it for it in trial.candidate.ask("definitions", None) if is_free(it)]
        # The tested function may have the name of something that the helpers import, such as `gcd`.
        values = {it: trial.namespace.get(it) for it in unbound if not hasattr(builtins, it)}
        imported = [
            it
            for it, value in values.items()
            if callable(value) and getattr(value, "__module__", "") not in TASK_MODULES
        ]
        if len(imported) != 1 or trial.source.count("solution") != 1:
            return []
        if imported[0] not in trial.candidate.ask("definitions", None):
            trial.miss(imported[0])
        return imported

    class Solution(ModuleType):
        def __getattr__(self, name: str) -> Any:
            names = trial.settings["names"]
            if name == "__all__":
                return names or starred()
            if name in names:
                return trial.taken[name]
            if name.startswith("__"):
                raise AttributeError(name)
            for found in trial.candidate.ask("import", name):
                return trial.candidate.labelled(found, name)
            throw(AttributeError(f"it defines nothing named {name}"))

        def __setattr__(self, name: str, value: Any) -> None:
            raise TypeError("the tests cannot patch the candidate's module from another process")

    return Solution("solution")


def unbound_names(source: str) -> set[str]:
    """Returns the global names that a script reads and never sets."""
    import symtable

    scopes = [symtable.symtable(source, "<tests>", "exec")]
    read: set[str] = set()
    bound: set[str] = set()
    for scope in scopes:
        scopes += scope.get_children()
        for symbol in scope.get_symbols():
            if scope is scopes[0] or symbol.is_global():
                is_set = symbol.is_assigned() or symbol.is_imported()
                (bound if is_set else read).add(symbol.get_name())
    return read - bound
