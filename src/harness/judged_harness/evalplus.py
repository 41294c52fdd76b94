"""The style `evalplus`: the task's reference solution gives the expected result for each list of arguments.

The reference runs once, and the judge keeps a fingerprint of each of its results. The calls go to the candidate in
batches, and it replies with its own fingerprints. It can only know the right fingerprint by having the right result.
Only if a fingerprint differs does the result itself cross, and the reference run again on those arguments.
"""

from __future__ import annotations

import json
import marshal
import math
import signal
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .errors import TooSlow
from .evalplus_inputs import restore

if TYPE_CHECKING:
    from .remote import RemoteCandidate

    # The fingerprint of the reference's result, the candidate's time limit, and whether the result consists of floats.
    Expected = tuple[str | None, float, bool]

MIN_SECONDS, TIME_FACTOR = 4.0, 4.0
MAX_BATCH = 256
# A result of more bytes than this is hashed. One with more items than this is hashed in pieces, and ends its batch.
SHORT, MANY = 256, 10_000
AS_SETS = "similar_elements find_char_long common_in_nested_lists extract_singly larg_nnum intersection_array"
AS_SETS += " find_dissimilar Diff"
AS_FOUND = "check_str text_match_three text_starta_endb"


class BrokenReference(Exception):
    pass


class Interrupted(BaseException):
    """This is not an Exception, so that the candidate does not catch it by accident."""


def is_large(value: Any) -> bool:
    return isinstance(value, (list, tuple, str)) and len(value) > MANY


def fingerprint(value: Any) -> str | None:
    """Equal fingerprints mean equal values. Version 2 of marshal does not depend on which objects are shared."""
    try:
        if not is_large(value) and len(data := marshal.dumps(value, 2)) <= SHORT:
            return data.hex()
        from hashlib import sha256

        digest = sha256(b"" if is_large(value) else data)
        for start in range(0, len(value) if is_large(value) else 0, MANY):
            digest.update(marshal.dumps(value[start : start + MANY], 2))
        return f"sha256 {digest.hexdigest()}"
    except ValueError:
        return None


def interrupt(*_: Any) -> None:
    raise Interrupted


def call_each(function: Any, task: str, lines: list[str], limits: list[float], results: list[Any]) -> tuple[Any, ...]:
    """Runs on the candidate's side. Returns the fingerprints, and then the error that ended the batch or None."""
    signal.signal(signal.SIGPROF, interrupt)
    fingerprints: list[Any] = []
    for line, limit in zip(lines, limits):
        arguments = restore(task, json.loads(line))
        try:
            signal.setitimer(signal.ITIMER_PROF, limit)
            try:
                results.append(function(*arguments))
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        except (Exception, Interrupted) as error:  # noqa: BLE001
            return (*fingerprints, error)
        fingerprints.append(fingerprint(results[-1]))
        if is_large(results[-1]):
            break
    return (*fingerprints, None)


def describe_results(reference: Callable[..., Any], name: str, task: str, lines: list[str]) -> list[Expected]:
    """Calls the reference with each line's arguments."""
    described = []
    for line in lines:
        start = time.perf_counter()
        result = expected_result(reference, name, task, line)
        # The clock of CPU time is too coarse. A delay on a busy host can only raise the limit.
        limit = max(MIN_SECONDS, TIME_FACTOR * (time.perf_counter() - start))
        described.append((fingerprint(result), limit, is_floats(result)))
    return described


def expected_result(reference: Callable[..., Any], name: str, task: str, line: str) -> Any:
    try:
        result = reference(*restore(task, json.loads(line)))
    except Exception as error:
        raise BrokenReference(f"the task's reference raises {error!r} on {line[:200]}") from error
    return result is not None if task.startswith("Mbpp") and name in AS_FOUND.split() else result


class Tests:
    def __init__(self, candidate: RemoteCandidate, name: str, reference: Callable[..., Any], options: Any) -> None:
        self.candidate, self.trial, self.name, self.reference = candidate, candidate.trial, name, reference
        self.task, self.tolerance = options["task"], options["atol"]
        self.is_mbpp = self.task.startswith("Mbpp")

    def run(self, function: Any, lines: list[str], expected: list[Expected]) -> None:
        self.candidate.doing = f"during a call of {self.name}"
        # The first batches are small, because most wrong candidates fail early.
        start, size = 0, 1
        while batch := lines[start : start + size]:
            limits = tuple(limit for _, limit, _ in expected[start : start + size])
            *fingerprints, error = self.candidate.ask("call each", function, self.task, "\n".join(batch), limits)
            done = len(fingerprints) + (error is not None)
            if done not in range(1, len(batch) + 1):
                self.trial.rule("raised", "it wrote to the pipe that carries its results")
            for index, found in enumerate(fingerprints):
                with self.trial.tally:
                    self.check(index, found, batch[index], expected[start + index])
            if error is not None:
                with self.trial.tally:
                    self.fail(error, batch[done - 1], limits[done - 1])
            start, size = start + done, min(4 * done, MAX_BATCH)

    def fail(self, error: Any, line: str, limit: float) -> None:
        self.trial.last_call = None
        if type(error) is Interrupted:
            raise TooSlow(f"it took more than {limit:.3g} s of CPU time on {line[:200]}")
        self.candidate.reraise(error)

    def check(self, index: int, found: Any, line: str, known: Expected) -> None:
        wanted, _, has_floats = known
        if self.tolerance == 0 and has_floats:
            self.tolerance = 1e-6
        if self.name != "find_zero" and type(found) is str and found == wanted:
            return
        try:
            expected = expected_result(self.reference, self.name, self.task, line)
        except BrokenReference as error:
            self.trial.rule("broken", str(error))
        result, arguments = self.candidate.ask("result", index), restore(self.task, json.loads(line))
        self.trial.last_call = (self.name, tuple(arguments), {}, result)
        if not self.is_right(result, expected, arguments):
            raise AssertionError(f"the expected result is {self.trial.brief(expected)}")

    def is_right(self, result: Any, expected: Any, arguments: list[Any]) -> bool:
        if self.name == "find_zero" and not self.is_mbpp:
            return bool(
                abs(sum(it * math.pow(result, power) for power, it in enumerate(arguments[0]))) <= self.tolerance
            )
        if self.matches(result, expected, arguments):
            return True
        return self.tolerance != 0 and type(result) is type(expected) and is_close(result, expected, self.tolerance)

    def matches(self, result: Any, expected: Any, arguments: list[Any]) -> bool:
        name = self.name if self.is_mbpp else ""
        if name in AS_SETS.split():
            return set(result) == set(expected)
        if name in AS_FOUND.split():
            return bool(expected == (result if isinstance(result, bool) else result is not None))
        if name == "are_equivalent" or result == expected:
            return True
        # The statements of these tasks can be read in a second way.
        if name == "surface_Area":
            edge, height = arguments
            return bool(abs(result - round(edge**2 + 2 * edge * math.hypot(edge / 2, height))) <= self.tolerance)
        if name == "digit_distance_nums":
            padded = [str(it).zfill(max(len(str(each)) for each in arguments)) for it in arguments]
            return bool(result == sum(abs(int(a) - int(b)) for a, b in zip(*padded)))
        return name == "sum_div" and result == 0


def is_floats(value: Any) -> bool:
    items = value if isinstance(value, (list, tuple)) else [value]
    return bool(items) and all(isinstance(it, float) for it in items)


def is_close(result: Any, expected: Any, tolerance: float) -> bool:
    if isinstance(expected, (list, tuple)):
        is_alike = isinstance(result, (list, tuple)) and len(result) == len(expected)
        return is_alike and all(is_close(a, b, tolerance) for a, b in zip(result, expected))
    if not all(isinstance(it, (int, float, complex)) for it in (result, expected)):
        return False
    return bool(result == expected or abs(result - expected) <= tolerance + 1e-7 * abs(expected) < math.inf)
