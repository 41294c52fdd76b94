"""For tests that use unittest, whose runner keeps failures to itself and whose `main` exits even after a success."""

import unittest
from functools import partial
from typing import Any


def make_failures_raise() -> None:
    own_run = unittest.TextTestRunner.run

    def run(self: unittest.TextTestRunner, test: Any) -> Any:
        result = own_run(self, test)
        if not result.wasSuccessful():
            faults = [f"{case}: {text.strip().splitlines()[-1]}" for case, text in result.errors + result.failures]
            raise AssertionError(*faults[:1])
        return result

    unittest.TextTestRunner.run = run  # type: ignore[method-assign]
    unittest.main = partial(unittest.main, exit=False)  # type: ignore[assignment]
