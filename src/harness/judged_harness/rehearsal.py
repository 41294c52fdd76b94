"""Judges a small task of the harness's own in one process, so that the code of both sides has run before any fork.

It uses the same classes and library calls as a real task. Python fills a cache at the first use of each, and a child
would have to copy the pages of that cache.
"""

from __future__ import annotations

import json
import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

from . import candidate as candidate_side
from . import channel, trial
from .candidate import Candidate
from .channel import Channel, read_file, take
from .graph import decode
from .handles import GUARDED
from .tests import Apart

# Python adapts a function's bytecode after eight calls.
ROUNDS = 9
SOLUTION = '''from typing import List
def f(a: List[int], b=0.5):
    """Adds one."""
    return [x + 1 for x in a], {'k': b}
'''
SCRIPT = """def check(c):
    assert c([], 0.5) == ([], {'k': 0.5})
    for n in range(3):
        assert c([n], 'b') == ([n + 1], {'k': 'b'})
check(f)"""
FILES = {"solution.py": SOLUTION, "input": SCRIPT}
SETTINGS = {
    "side": "tests",
    "names": ["f"],
    "style": "script",
    "entry": "solution.py",
    "preamble": "",
    "prompt": SOLUTION,
    "helpers": "",
    "seed": 0,
    "token": "",
    "max_size": 1 << 10,
    "runs_all": False,
}


def rehearse() -> None:
    main, folder, state = sys.modules["__main__"], sys.path[0], random.getstate()
    with replaced(trial, "read_file", read_example), replaced(candidate_side, "read_file", read_example):
        for _ in range(ROUNDS):
            judge_example(decode(json.dumps(SETTINGS).encode()))
            GUARDED.clear()
    # The first call of a function in the C library has to look up its address.
    with suppress(FileNotFoundError):
        os.remove("")
    del sys.modules["solution"], sys.modules["helpers"]
    sys.modules["__main__"], sys.path[0] = main, folder
    random.setstate(state)


def judge_example(settings: dict[str, Any]) -> None:
    candidate, tests = Candidate(), Apart()
    requests, replies, rulings = os.pipe(), os.pipe(), os.pipe()
    ends = [take(it) for it in (requests[0], replies[1], replies[0], requests[1])]
    candidate.channel, tests.candidate.channel = Channel(*ends[:2]), Channel(*ends[2:])

    def write_and_answer(descriptor: int, data: bytes) -> int:
        written = os.write(descriptor, data)
        if descriptor == tests.candidate.channel.outgoing:
            candidate.answer(*candidate.receive())
        return written

    tests.exit = sys.exit
    with replaced(channel, "write", write_and_answer), candidate.turn, suppress(SystemExit):
        candidate.start(settings)
        tests.run(settings, rulings[1])
    ruling = os.read(rulings[0], 1 << 12)
    for descriptor in *requests, *replies, *rulings, *ends:
        os.close(descriptor)
    if not ruling.endswith(b' passed ""\n'):
        raise RuntimeError(f"the harness fails its own example: {ruling!r}")


def read_example(name: str) -> bytes:
    read_file(__file__)
    return FILES[name].encode()


@contextmanager
def replaced(module: ModuleType, name: str, value: object) -> Iterator[None]:
    own = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, own)
