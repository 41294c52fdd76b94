"""What the client takes and gives. docs/protocol.md describes the fields."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, TypedDict, Union

Json = dict[str, Any]
# A benchmark's row, or the name of a stored problem.
Task = Union[Mapping[str, Any], str]


class RequestError(Exception):
    """The daemon has refused a request, or could not be reached. `code` is one of the protocol's error codes."""

    def __init__(self, code: str, detail: str, status: int = 0) -> None:
        super().__init__(code, detail, status)
        self.code, self.detail, self.status = code, detail, status

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"


class JudgeError(Exception):
    """A sample has the verdict JE, so it has no reward."""


class Item(TypedDict, total=False):
    """One generated solution. It has a `task`, and one of `solution`, `completion` and `response`."""

    task: Task
    solution: str
    completion: str
    response: str
    language: str


class Report(TypedDict, total=False):
    """The main fields of a run's report. It is a dict, and has the protocol's other fields too."""

    run: str
    verdict: str
    passed: int
    total: int
    score: float
    max_score: float
    binding: Json
    compile: Json | None
    cases: list[Json]
    labels: dict[str, str]
    standing: Json
    error: str


class Event(NamedTuple):
    id: str
    # This is "run", "standing" or "ready".
    kind: str
    run: Json | None


@dataclass(frozen=True)
class Score:
    # This is None if the verdict is JE.
    passed: bool | None
    tests_passed: int
    tests_total: int
    verdict: str
    cause: str | None = None
    binding: Json | None = None
    weaker: bool = False
    base_passed: bool | None = None
    plus_passed: bool | None = None
    run: str | None = None
    case: str | None = None
    score: float | None = None
    detail: str | None = None
    missing_module: str | None = None
    error: Json | None = None

    @classmethod
    def of(cls, reply: Json) -> Score:
        return cls(**{it.name: reply[it.name] for it in fields(cls) if it.name in reply})

    def reward(self, *, partial: bool = False) -> float:
        """Returns 1 for a pass and 0 otherwise, or with `partial` the share of the tests that passed."""
        if self.passed is None:
            raise JudgeError(self.detail or "the judge has failed")
        if self.passed or not partial or not self.tests_total:
            return float(self.passed)
        return self.tests_passed / self.tests_total
