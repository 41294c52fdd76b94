"""Runs one side of a function task (docs/functions.md). A settings file in the working directory says which side."""

import json
import os
import random
import sys
from typing import Any

from judged_harness.candidate import Candidate
from judged_harness.reference import Reference
from judged_harness.tests import Apart

SETTINGS = ".judged.json"


def tame_random() -> None:
    """Makes random numbers the same in every run, even from a generator that is created or seeded without a value."""
    own_seed = random.Random.seed

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        own_seed(self, random.getrandbits(64) if a is None else a, version)

    random.Random.seed = seed  # type: ignore[method-assign]
    random.seed = seed.__get__(random._inst)
    # This differs from every seed that the tests can have, because theirs fits in 32 bits.
    random.seed(1 << 32)


def main() -> None:
    tame_random()
    # What can be built before a fork is built once, because a child has to copy every page that it writes.
    sides: dict[str, Any] = {"candidate": Candidate(), "tests": Apart(), "reference": Reference()}
    if sys.argv[1:] == ["--fork"]:
        from judged_harness import zygote

        zygote.serve()
        del sys.argv[1:]
    with open(SETTINGS, "rb", 0) as file:
        settings = json.load(file)
    os.remove(SETTINGS)
    if settings["side"] == "together":
        from judged_harness.together import Together

        sides["together"] = Together()
    sides[settings["side"]].main(settings)


main()
