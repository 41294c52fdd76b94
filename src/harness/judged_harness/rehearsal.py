"""Judges a small task of the harness's own in one process, so that the code of both sides has run before any fork."""

from __future__ import annotations

import random
import sys
from types import CodeType
from typing import Any

from .candidate import Candidate
from .handles import GUARDED
from .tests import Apart

SOLUTION = "from typing import List\ndef f(a: List[int], b=0.5):\n    return [x + 1 for x in a], {'k': b}"
SCRIPT = "def check(c):\n    for n in range(3):\n        assert c([n], 'b') == ([n + 1], {'k': 'b'})\ncheck(f)"
SETTINGS = {"names": ["f"], "style": "script", "entry": "", "seed": 0, "max_size": 0, "prompt": SOLUTION}


class Loop:
    """Stands in for both sides' pipes. The candidate's side answers a request at once."""

    largest_sent = 0

    def __init__(self, candidate: Candidate) -> None:
        self.candidate, self.message = candidate, b""

    def send(self, message: bytes) -> None:
        self.message = message
        if not message.startswith(b'["returned"'):
            with self.candidate.turn:
                self.candidate.answer(*self.candidate.receive())

    def receive(self, _: int = 0) -> bytes:
        return self.message


class OwnCandidate(Candidate):
    def compile(self) -> CodeType:
        return compile(SOLUTION, "", "exec")


class OwnTests(Apart):
    def read(self, name: str) -> str:
        return SCRIPT

    def tell(self, word: str, message: str = "") -> None:
        self.quote(message)


def rehearse() -> None:
    main, folder, state = sys.modules["__main__"], sys.path[0], random.getstate()
    candidate, tests = OwnCandidate(), OwnTests()
    loop: Any = Loop(candidate)
    candidate.channel = tests.candidate.channel = loop
    candidate.settings = tests.settings = {**SETTINGS, "helpers": "", "preamble": "", "awaits_classes": True}
    tests.run_script()
    del sys.modules["solution"], sys.modules["helpers"]
    sys.modules["__main__"], sys.path[0] = main, folder
    random.setstate(state)
    GUARDED.clear()
