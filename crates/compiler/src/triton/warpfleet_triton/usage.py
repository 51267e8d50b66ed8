"""Tells from a kernel's body which of its parameters are pointers or descriptors, and what it does with them."""

import ast
from collections import defaultdict
from typing import Any

from triton.runtime.jit import JITFunction

# What each of `triton.language`'s functions does with its first argument.
USES_BY_FUNCTION = {"load": {"read"}, "store": {"written"}}
ADDRESSING_FUNCTIONS = ("make_block_ptr", "make_tensor_descriptor", "advance", "multiple_of", "max_contiguous")


def memory_uses(function: Any, callers: tuple[Any, ...] = ()) -> dict[str, set[str]]:
    """Gives `read`, `written` and `descriptor` for each parameter, as they apply."""
    tree = function.parse()
    origins: dict[str, set[str]] = defaultdict(set)
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            origins[node.targets[0].id].add(base_name(node.value))

    uses: dict[str, set[str]] = defaultdict(set)

    def note(name: str, kinds: set[str]) -> None:
        if not kinds <= uses[name]:
            uses[name] |= kinds
            for origin in origins[name]:
                note(origin, kinds - {"descriptor"})

    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        name = called_name(call)
        kinds = {"read", "written"} if name.startswith("atomic_") else USES_BY_FUNCTION.get(name)
        callee = function.__globals__.get(name)
        if kinds and isinstance(call.func, ast.Attribute) and base_name(call.func.value) not in function.__globals__:
            note(base_name(call.func.value), kinds | {"descriptor"})
        elif kinds:
            note(base_name(first_argument(call)), kinds)
        elif isinstance(callee, JITFunction) and callee not in callers:
            inner = memory_uses(callee, (*callers, function))
            for parameter, argument in zip(callee.arg_names, call.args, strict=False):
                note(base_name(argument), inner[parameter])
    return uses


def called_name(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


def first_argument(call: ast.Call) -> ast.expr | None:
    return next(iter([*call.args, *(keyword.value for keyword in call.keywords)]), None)


def base_name(node: ast.expr | None) -> str:
    """People write an address with the pointer first, as in `x + row * stride + column`."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        return base_name(node.left)
    if isinstance(node, ast.Subscript):
        return base_name(node.value)
    if isinstance(node, ast.Call) and called_name(node) in ADDRESSING_FUNCTIONS:
        return base_name(first_argument(node))
    return node.id if isinstance(node, ast.Name) else ""
