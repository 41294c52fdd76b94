"""Calls a Python candidate of a problem with a signature. `rules::calls::tokens` describes the input and the output."""

from __future__ import annotations

import json
import operator
import os
import sys
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

SIGNATURE = json.loads("""@SIGNATURE@""")
# What a solution on LeetCode can use without importing it. If two modules define the same name, the later module wins.
MODULES = (
    "string re datetime collections heapq bisect copy math random statistics itertools functools operator io sys json"
)


class ListNode:
    def __init__(self, val: int = 0, next: ListNode | None = None) -> None:
        self.val, self.next = val, next


class TreeNode:
    def __init__(self, val: int = 0, left: TreeNode | None = None, right: TreeNode | None = None) -> None:
        self.val, self.left, self.right = val, left, right


class Invalid(Exception):
    """A result does not have the signature's type."""


def read(kind: str, tokens: Iterator[bytes], names: dict[str, Any]) -> Any:
    token = next(tokens)
    if kind in ("list[int]", "list[long]"):
        return [int(item) for _, item in zip(range(int(token)), tokens)]
    if kind.startswith("list["):
        return [read(kind[5:-1], tokens, names) for _ in range(int(token))]
    if kind == "ListNode":
        nodes = [names[kind](int(item)) for _, item in zip(range(int(token)), tokens)]
        for node, following in zip(nodes, nodes[1:]):
            node.next = following
        return nodes[0] if nodes else None
    if kind == "TreeNode":
        root = None if token == b"n" else names[kind](int(token))
        places = [] if root is None else [(root, "right"), (root, "left")]
        while places:
            parent, side = places.pop()
            if (token := next(tokens)) != b"n":
                setattr(parent, side, node := names[kind](int(token)))
                places += [(node, "right"), (node, "left")]
        return root
    if kind == "string":
        return bytes.fromhex(token[1:].decode()).decode()
    return float(token) if kind == "float" else {"bool": bool, "char": chr}.get(kind, int)(int(token))


def write(kind: str, value: Any, tokens: list[str]) -> None:
    if kind.startswith("list[") and isinstance(value, Iterable) and not isinstance(value, (str, dict)):
        items = list(value)
        tokens.append(str(len(items)))
        if kind in ("list[int]", "list[long]") and set(map(type, items)) == {int} and max(map(abs, items)) < 1 << 64:
            tokens += map(str, items)
            return
        for item in items:
            write(kind[5:-1], item, tokens)
    elif kind == "ListNode":
        write("list[int]", list_values(value), tokens)
    elif kind == "TreeNode":
        write_tree(value, tokens)
    else:
        tokens.append(scalar(kind, value))


def scalar(kind: str, value: Any) -> str:
    try:
        if kind == "string" and isinstance(value, str):
            return "x" + value.encode().hex()
        if kind == "char" and isinstance(value, str):
            return str(ord(value))
        if kind == "float" and not isinstance(value, (str, bytes)):
            return repr(float(value))
        if kind in ("int", "long", "bool") and not isinstance(value, (str, bytes)) and value == int(value):
            return str(operator.index(int(value)))
    except (TypeError, ValueError, OverflowError):
        pass
    raise invalid(value, kind)


def invalid(value: Any, kind: str) -> Invalid:
    shown = "a very large int" if isinstance(value, int) and value.bit_length() > 256 else repr(value)[:60]
    return Invalid(f"{shown}, which is not of the type {kind}")


def list_values(node: Any) -> list[Any]:
    seen: dict[int, Any] = {}
    while node is not None:
        if not hasattr(node, "val") or not hasattr(node, "next"):
            raise invalid(node, "ListNode")
        if id(node) in seen:
            raise Invalid("a list with a cycle")
        seen[id(node)], node = node, node.next
    return [node.val for node in seen.values()]


def write_tree(root: Any, tokens: list[str]) -> None:
    # A subtree may appear twice, but not below itself.
    above: set[int] = set()
    pending = [(root, False)]
    while pending:
        node, is_leaving = pending.pop()
        if is_leaving:
            above.remove(id(node))
        elif node is None:
            tokens.append("n")
        elif not all(hasattr(node, name) for name in ("val", "left", "right")):
            raise invalid(node, "TreeNode")
        elif id(node) in above:
            raise Invalid("a tree with a cycle")
        else:
            above.add(id(node))
            tokens.append(scalar("int", node.val))
            pending += [(node, True), (node.right, False), (node.left, False)]


def load() -> dict[str, Any]:
    module = sys.modules["solution"] = ModuleType("solution")
    module.__file__ = os.path.join(os.path.dirname(__file__), "solution.py")
    names, modules = vars(module), MODULES.split()
    stars = "".join(f"from {name} import *\n" for name in [*modules, "builtins", "typing"])
    exec(f"{stars}import {', '.join(modules)}", names)  # noqa: S102
    names.update(ListNode=ListNode, TreeNode=TreeNode)
    sys.setrecursionlimit(1_000_000)
    with open(module.__file__, "rb") as file:
        exec(compile(file.read(), module.__file__, "exec", dont_inherit=True), names)  # noqa: S102
    return names


def run(tokens: Iterator[bytes], output: list[str]) -> None:
    names, entry, methods = load(), SIGNATURE["entry"], SIGNATURE["methods"]
    owner = names["Solution"]() if "Solution" in names and not methods else sys.modules["solution"]
    arguments = [read(kind, tokens, names) for kind in entry["parameters"]]
    result = getattr(owner, entry["name"])(*arguments)
    if entry["returns"]:
        write(entry["returns"], result, output)
    if (position := SIGNATURE["result_in"]) is not None:
        write(entry["parameters"][position], arguments[position], output)
    for _ in range(int(next(tokens)) if methods else 0):
        method = methods[int(next(tokens))]
        returned = getattr(result, method["name"])(*[read(kind, tokens, names) for kind in method["parameters"]])
        if method["returns"]:
            write(method["returns"], returned, output)


def main() -> None:
    output: list[str] = []
    with open("@RESULT@", "w") as file:
        try:
            run(iter(sys.stdin.buffer.read().split()), output)
        except Invalid as error:
            output = ["!", "x" + str(error).encode(errors="replace").hex()]
        file.write(" ".join([*output, "end"]))


main()
