"""Tells when an error is the tests' own bug, in a way that the candidate cannot influence."""

from __future__ import annotations

from typing import Any

from .errors import frames

# The file name under which the tests are compiled.
TESTS = "<tests>"


def is_slip(error: BaseException, source: str) -> bool:
    """Whether the tests need a missing module, use a name that they never set, or exit with success before their end."""
    if isinstance(error, SystemExit):
        return not error.code
    if "<string>" in {it.tb_frame.f_code.co_filename for it in frames(error)}:
        return False
    if not isinstance(error, NameError) or isinstance(error, UnboundLocalError):
        return isinstance(error, ImportError)
    import ast

    names = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)]
    # Before Python 3.10, a NameError has the missing name only in its text.
    return not any(isinstance(name.ctx, ast.Store) and f"'{name.id}'" in str(error) for name in names)


def is_unavoidable(error: BaseException, source: str) -> bool:
    """Whether no candidate could get past the place of the error. If this is uncertain, it returns false."""
    import ast

    def is_straight(statement: ast.stmt) -> bool:
        branches = (ast.IfExp, ast.BoolOp, ast.Lambda, ast.comprehension)
        if any(isinstance(it, branches) or len(getattr(it, "ops", ())) > 1 for it in ast.walk(statement)):
            return False
        # The message of an assertion is evaluated only if the assertion fails.
        message = getattr(statement, "msg", None) or ast.Constant("")
        return not hasattr(statement, "body") and isinstance(message, ast.Constant)

    def straight_lines(body: list[Any]) -> set[int]:
        lines: set[int] = set()
        others: set[int] = set()
        for statement in body:
            span = set(range(statement.lineno, statement.end_lineno + 1))
            if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
                lines |= straight_lines(statement.body)
                continue
            if any(isinstance(it, (ast.Return, ast.Yield)) for it in ast.walk(statement)):
                return lines - others - span
            (lines if is_straight(statement) else others).update(span)
        return lines - others

    tree, codes = ast.parse(source), [(it.tb_frame.f_code, it.tb_lineno) for it in frames(error)]
    own = [(code.co_name, line) for code, line in codes if code.co_filename == TESTS]
    # Any other function may be called only for some results, and in a callback it is the candidate who decides.
    if not own or not all(name in ("<module>", "check") or name.startswith("test") for name, _ in own):
        return False
    if any(code.co_name == "perform" for code, _ in codes):
        return False
    imports = [it.lineno for it in ast.walk(tree) if isinstance(it, (ast.Import, ast.ImportFrom))]
    is_direct = codes[-1][0].co_filename == TESTS or isinstance(error, SystemExit)
    is_direct = own[-1][1] in imports if isinstance(error, ImportError) else is_direct
    return is_direct and all(line in straight_lines(tree.body) for _, line in own)


def is_at_the_end(error: SystemExit, source: str) -> bool:
    """Whether a script has exited in its last statement, as with `sys.exit(pytest.main())`."""
    import ast

    def last_lines(statement: Any) -> range:
        if isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test):
            return last_lines(statement.body[-1])
        is_plain = not hasattr(statement, "body") and not isinstance(getattr(statement, "value", None), ast.BoolOp)
        return range(statement.lineno, statement.end_lineno + 1) if is_plain else range(0)

    body = ast.parse(source).body
    ends = {it.name: it.body[-1] for it in body if isinstance(it, ast.FunctionDef) and it.name == "main"}
    ends["<module>"] = body[-1]
    own = [(it.tb_frame.f_code, it.tb_lineno) for it in frames(error) if it.tb_frame.f_code.co_filename == TESTS]
    return all(code.co_name in ends and line in last_lines(ends[code.co_name]) for code, line in own)
