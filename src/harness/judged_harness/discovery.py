"""Finds and runs the tests that a script only defines, in the styles of pytest and unittest."""

from __future__ import annotations

import ast
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from .handles import is_handle
from .slips import TESTS
from .tally import Tally

FILE = "test_case.py"


# The name under which a script's test functions find `Discovery.done`.
DONE = "__done__"


class Discovery:
    def __init__(self, source: str, namespace: dict[str, Any], tally: Tally) -> None:
        self.source, self.namespace, self.tally = source, namespace, tally
        # The names and ids of the tests that have run.
        self.done: set[str] = set()
        self.called: set[str] = set()
        namespace[DONE] = self.done

    def watch(self, tree: ast.Module) -> None:
        """Makes each test function record that it has run to its end, because the script may call it itself."""
        self.called = {getattr(it.func, "id", "") for it in ast.walk(tree) if isinstance(it, ast.Call)}
        for it in tree.body:
            if isinstance(it, ast.FunctionDef) and it.name.startswith("test") and not it.decorator_list:
                it.body += ast.increment_lineno(ast.parse(f"{DONE}.add({it.name!r})"), it.lineno - 1).body

    def adapt_runners(self) -> None:
        """Makes a failure under a runner that the script starts raise an error, and a success return."""
        self.namespace["__file__"] = os.path.abspath(FILE)
        if "unittest" in self.source:
            import unittest

            unittest.TextTestRunner.run = lambda _, suite: self.run_suite(suite)  # type: ignore[method-assign,assignment]
            unittest.main = partial(unittest.main, exit=False)  # type: ignore[assignment]
        if "pytest.main" in self.source:
            pytest: Any = __import__("pytest")
            self.pytest_main, pytest.main = pytest.main, self.run_as_main

    def run_as_main(self, *_: Any, **__: Any) -> int:
        self.run()
        return 0

    def run(self) -> None:
        """Runs each test that has not run yet. It raises the first failure, unless all tests are wanted."""
        found = list(self.namespace.items())
        tests = {name: it for name, it in found if name not in self.done and self.is_test(name, it)}
        self.done.update(tests)
        cases = [it for it in tests.values() if is_test_case(it)]
        bases = [base for case in cases for base in case.__mro__]
        plain = {name: it for name, it in tests.items() if it not in bases}
        self.tally.expected += sum(
            len(methods_to_test(it)) if isinstance(it, type) else 1 for it in [*plain.values(), *cases]
        )
        if plain and ("pytest" in sys.modules or any(map(needs_fixtures, plain.values()))):
            self.run_with_pytest(plain)
        elif plain:
            self.run_plainly(plain)
        if cases:
            import unittest

            loaded = [test for case in cases for test in unittest.defaultTestLoader.loadTestsFromTestCase(case)]
            self.run_suite(unittest.TestSuite(test for test in loaded if test.id() not in self.done))  # type: ignore[union-attr]

    def is_test(self, name: str, value: Any) -> bool:
        if issubclass(type(value), type):
            is_plain_class = name.startswith("Test") and value.__init__ is object.__init__
            return value.__module__ == "__main__" and (is_test_case(value) or is_plain_class)
        if not name.startswith("test") or type(value) is not FunctionType:
            return False
        if inspect.unwrap(value).__code__.co_filename != TESTS:
            return False
        # A function that the script calls with arguments of its own is a helper.
        return name not in self.called or not needs_fixtures(value) or hasattr(value, "pytestmark")

    def run_suite(self, suite: Any) -> Any:
        import unittest

        failures: list[BaseException] = []
        done, tally = self.done, self.tally

        class Result(unittest.TestResult):
            def startTest(self, test: Any) -> None:
                super().startTest(test)
                done.add(test.id())

            def addSuccess(self, test: Any) -> None:
                tally.add(None)

            def addError(self, test: Any, err: Any) -> None:
                failures.append(err[1].with_traceback(err[2]))
                tally.add(failures[-1])
                self.shouldStop = not tally.runs_all

            addFailure = addError

            def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
                if err:
                    self.addError(test, err)

            def addUnexpectedSuccess(self, test: Any) -> None:
                self.addError(test, (None, AssertionError(f"{test.id()} was expected to fail"), None))

        suite(result := Result())
        if failures and not tally.runs_all:
            raise failures[0]
        return result

    def run_plainly(self, tests: dict[str, Any]) -> None:
        """Runs tests that need nothing of pytest, which takes longer to start than most tests take."""
        module = sys.modules["__main__"]
        for _ in around(module, "module", module):
            for test in tests.values():
                if type(test) is not FunctionType:
                    self.run_class(test)
                    continue
                for _ in around(module, "function", test):
                    with self.tally:
                        call(test)

    def run_class(self, cls: type) -> None:
        for _ in around(cls, "class", cls):
            for name in methods_to_test(cls):
                method = getattr(instance := cls(), name)
                for _ in around(instance, "method", method):
                    with self.tally:
                        call(method)
            for inner in inner_classes(cls):
                self.run_class(inner)

    def run_with_pytest(self, tests: dict[str, Any]) -> None:
        pytest = __import__("pytest")
        module = ModuleType("__main__")
        others = {name: it for name, it in self.namespace.items() if not name.lower().startswith("test")}
        vars(module).update({name: it for name, it in others.items() if not is_handle(it) and not is_test_case(it)})
        vars(module).update({name: it for name, it in self.namespace.items() if is_fixture(it)}, **tests)
        failures: list[BaseException] = []
        last_errors: list[BaseException] = []
        tally = self.tally

        class Script(pytest.Module):  # type: ignore[name-defined,misc]
            def _getobj(self) -> ModuleType:
                return module

        class Plugin:
            def pytest_pycollect_makemodule(self, module_path: Any, parent: Any) -> Any:
                return Script.from_parent(parent, path=module_path)

            def pytest_pyfunc_call(self, pyfuncitem: Any) -> bool:
                call(
                    partial(pyfuncitem.obj, **{it: pyfuncitem.funcargs[it] for it in pyfuncitem._fixtureinfo.argnames})
                )
                return True

            def pytest_runtest_makereport(self, call: Any) -> None:
                last_errors[:] = [call.excinfo.value] if call.excinfo else []

            def pytest_runtest_logreport(self, report: Any) -> None:
                if report.failed:
                    failures.append(last_errors[0] if last_errors else AssertionError(f"{report.nodeid} failed"))
                if report.failed or (report.passed and report.when == "call"):
                    tally.add(failures[-1] if report.failed else None)

            def pytest_collectreport(self, report: Any) -> None:
                if report.failed:
                    failures.append(ValueError(f"pytest cannot collect the tests: {report.longreprtext}"))
                    tally.add(failures[-1])

        open(FILE, "w").close()
        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        flags = f"--maxfail={int(not tally.runs_all)} -q --capture=no --tb=no --assert=plain --noconftest -p no:cacheprovider -p no:faulthandler"
        status = getattr(self, "pytest_main", pytest.main)([*flags.split(), FILE], plugins=[Plugin()])
        if failures and not tally.runs_all:
            raise failures[0]
        if not failures and status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            raise RuntimeError(f"pytest has stopped early, with the status {status}")


def is_test_case(value: Any) -> bool:
    unittest = sys.modules.get("unittest")
    return unittest is not None and issubclass(type(value), type) and issubclass(value, unittest.TestCase)


def is_fixture(value: Any) -> bool:
    return not is_handle(value) and (hasattr(value, "_pytestfixturefunction") or "Fixture" in type(value).__name__)


def methods_to_test(cls: type) -> list[str]:
    names = dict.fromkeys(name for base in reversed(cls.__mro__) for name in vars(base))
    return [name for name in names if name.startswith("test") and callable(getattr(cls, name))]


def inner_classes(cls: type) -> list[type]:
    return [it for name, it in vars(cls).items() if name.startswith("Test") and isinstance(it, type)]


def needs_fixtures(test: Any) -> bool:
    if isinstance(test, type):
        return any(map(needs_fixtures, [*(getattr(test(), it) for it in methods_to_test(test)), *inner_classes(test)]))
    required = [it for it in inspect.signature(test).parameters.values() if it.default is it.empty]
    # Each of mock's decorators supplies one argument.
    patches = [it for it in getattr(test, "patchings", []) if it.new is sys.modules["unittest.mock"].DEFAULT]
    return sum(it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD) for it in required) > len(patches)


def around(owner: Any, scope: str, argument: Any) -> Iterator[None]:
    """Yields once, between the functions such as `setup_method` and `teardown_method` that the owner has."""
    for step in ("setup", "teardown"):
        # Before version 8, pytest also calls the methods `setup` and `teardown`.
        if function := getattr(owner, f"{step}_{scope}", getattr(owner, step, None) if scope == "method" else None):
            function(*[argument][: len(inspect.signature(function).parameters)])
        if step == "setup":
            yield


def call(test: Callable[[], Any]) -> None:
    result = test()
    if inspect.iscoroutine(result):
        __import__("asyncio").run(result)
    elif inspect.isgenerator(result):
        raise TypeError("a test that yields would not be run")
