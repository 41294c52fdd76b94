"""Runs one side of a function task (docs/functions.md). The working directory says which."""

import json
import os
import random
import sys
from typing import Any

from judged_harness import candidate, tests

SETTINGS = ".judged.json"


def tame_random() -> None:
    """Makes every run the same, even with a generator that is made or seeded with no number."""
    own_seed = random.Random.seed

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        own_seed(self, random.getrandbits(64) if a is None else a, version)

    random.Random.seed = seed  # type: ignore[method-assign]
    random.seed = seed.__get__(random._inst)
    # The tests' seed is another, and smaller.
    random.seed(1 << 32)


def main() -> None:
    tame_random()
    if sys.argv[1:] == ["--fork"]:
        from judged_harness import forker

        forker.serve()
        del sys.argv[1:]
    with open(SETTINGS, "rb", 0) as file:
        settings = json.load(file)
    os.remove(SETTINGS)
    if settings["side"] == "together":
        from judged_harness import together

        together.main(settings)
    {"candidate": candidate.main, "tests": tests.main}[settings["side"]](settings)


main()
