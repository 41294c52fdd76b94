"""Runs one side of a function task (docs/functions.md). The working directory says which."""

import json
import os
import sys

from judged_harness import candidate, tests, together

SETTINGS = ".judged.json"


def main() -> None:
    if sys.argv[1:] == ["--fork"]:
        from judged_harness import forker

        forker.serve()
        del sys.argv[1:]
    with open(SETTINGS, "rb") as file:
        settings = json.load(file)
    os.remove(SETTINGS)
    sides = {"candidate": candidate.main, "tests": tests.main, "together": together.main}
    sides[settings["side"]](settings)


main()
