"""Runs one of open-r1's checkers under testlib's convention. Such a checker accepts an output by printing 1 or 100."""

import contextlib
import io
import os
import sys
from types import CodeType

ACCEPTED, REJECTED, FAILED = 0, 1, 3


def without_empty_lines(path: str) -> str:
    with open(path, "rb") as file, open(f"{path}.txt", "wb") as copy:
        copy.writelines(line for line in file if line.strip(b"\r\n"))
    return f"{path}.txt"


def accepts(code: CodeType, paths: list[str]) -> bool:
    sys.argv[1:], printed = paths, io.StringIO()
    try:
        with contextlib.suppress(SystemExit), contextlib.redirect_stdout(printed):
            exec(code, {"__name__": "__main__"})  # noqa: S102
    except Exception as error:  # noqa: BLE001
        # These checkers often raise an error on an output that they cannot parse.
        print(repr(error), file=sys.stderr)
        if isinstance(error, ImportError):
            sys.exit(FAILED)
        return False
    return printed.getvalue().strip() in ("1", "100", "1.0", "100.0")


def main() -> int:
    given, output, answer = sys.argv[1], without_empty_lines(sys.argv[2]), without_empty_lines(sys.argv[3])
    with open(os.path.join(os.path.dirname(__file__), "checker.txt"), "rb") as file:
        source = file.read()
    try:
        code = compile(source, "checker.py", "exec")
    except SyntaxError as error:
        print(error, file=sys.stderr)
        return FAILED
    if accepts(code, [given, answer, output]):
        return ACCEPTED
    if accepts(code, [given, answer, answer]):
        return REJECTED
    print("the checker rejects the test's own answer", file=sys.stderr)
    return FAILED


sys.exit(main())
