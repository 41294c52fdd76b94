"""Compares a result with an answer, and lets their numbers differ by a tolerance (docs/functions.md)."""

from __future__ import annotations

import sys
from decimal import Decimal
from fractions import Fraction
from typing import Any

NUMBERS = (int, float, Decimal, Fraction)


def is_close(result: Any, answer: Any, absolute: float, relative: float) -> bool:
    """Like `==`, except that numbers may differ by the tolerances. The answer was read from JSON."""
    if isinstance(answer, list) and isinstance(result, list):
        return len(result) == len(answer) and all(is_close(*pair, absolute, relative) for pair in zip(result, answer))
    if isinstance(answer, dict) and isinstance(result, dict):
        return result.keys() == answer.keys() and all(
            is_close(result[k], answer[k], absolute, relative) for k in answer
        )
    if type(result).__module__ == "numpy":
        return is_close(result.tolist(), answer, absolute, relative)
    if result == answer:
        return True
    if not all(isinstance(it, NUMBERS) and not isinstance(it, bool) for it in (result, answer)):
        return False
    try:
        found, wanted = Fraction(result), Fraction(answer)
    except (OverflowError, ValueError):
        # An infinity or a NaN is close to nothing.
        return False
    allowed = max(Fraction(absolute), Fraction(relative) * abs(wanted))
    # Floats were rounded when they were parsed. Allow for that, so that 1.01 is within 0.01 of 1.
    is_rounded = isinstance(result, float) or isinstance(answer, float)
    rounding = 2 * Fraction(sys.float_info.epsilon) * max(abs(found), abs(wanted)) if is_rounded else Fraction(0)
    return abs(found - wanted) <= allowed + min(rounding, allowed)
