"""Runs one side of a function task (docs/functions.md). A settings file in the working directory says which side."""

import builtins
import os
import random
import sys
from typing import Any

from judged_harness.candidate import Candidate
from judged_harness.channel import read_file
from judged_harness.graph import decode
from judged_harness.reference import Reference
from judged_harness.tests import Apart

SETTINGS = ".judged.json"
# The modules that solutions and tests import most often.
COMMON = ["bisect", "copy", "heapq", "math", "resource", "string"]


def tame_random() -> None:
    """Makes random numbers the same in every run, even from a generator that is created or seeded without a value."""
    own_seed = random.Random.seed

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        own_seed(self, random.getrandbits(64) if a is None else a, version)

    random.Random.seed = seed  # type: ignore[method-assign]
    random.seed = seed.__get__(random._inst)
    # This differs from every seed that the tests can have, because theirs fits in 32 bits.
    random.seed(1 << 32)


def pin_builtins() -> None:
    """Copies the builtins into the modules that answer calls. These then work even if a candidate replaces one."""
    functions = {name: it for name, it in vars(builtins).items() if name.islower() and not name.startswith("_")}
    for name, module in sys.modules.items():
        if name.startswith(("judged_harness.", "json.", "copyreg", "contextlib")):
            vars(module).update({**functions, **vars(module)})


def become_zygote() -> None:
    """Returns only in a fork."""
    import judged_zygote as zygote
    from judged_harness.rehearsal import rehearse

    # Common code runs before any fork. Otherwise each child would have to copy the pages that a first use writes.
    for name in COMMON:
        __import__(name)
    rehearse()
    site_path = zygote.prepare_site()
    sys.argv[1:] = zygote.serve()
    if site_path:
        zygote.load_site(site_path)


def main() -> None:
    tame_random()
    pin_builtins()
    # What can be built before a fork is built once, because a child has to copy every page that it writes.
    sides: dict[str, Any] = {"candidate": Candidate(), "tests": Apart(), "reference": Reference()}
    if sys.argv[1:] == ["--fork"]:
        become_zygote()
    settings = decode(read_file(SETTINGS))
    os.remove(SETTINGS)
    if settings["side"] == "together":
        from judged_harness.together import Together

        sides["together"] = Together()
    sides[settings["side"]].main(settings)


main()
