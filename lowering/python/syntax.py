"""Finds syntax that is outside the subset, wherever in a function it stands."""

import ast
import functools

from mrgraph.lowering.python.source import Definition, scope_of

_REFUSED: dict[type, str] = {
    ast.AsyncFunctionDef: "defines a coroutine",
    ast.ClassDef: "defines a class",
    ast.Import: "has an import",
    ast.ImportFrom: "has an import",
    ast.Match: "has a match statement",
    ast.TryStar: "has except*",
    ast.With: "has a with statement",
}


@functools.lru_cache(maxsize=1024)
def first_unsupported(definition: Definition) -> tuple[str, int] | None:
    """Returns what the first such syntax does, and its line."""
    found: list[tuple[int, str]] = []
    own = {
        name
        for node in ast.walk(definition)
        if isinstance(node, Definition)
        for name in scope_of(node).names
    }
    stores = [
        n
        for n in ast.walk(definition)
        if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)
    ]
    for node in ast.walk(definition):
        if isinstance(node, ast.Global | ast.Nonlocal):
            kind = "global" if isinstance(node, ast.Global) else "nonlocal"
            outside = set(node.names) - own
            found += [
                (n.lineno, f"assigns to the {kind} {n.id}") for n in stores if n.id in outside
            ]
            if kind == "global" and not own.isdisjoint(node.names):
                found.append((node.lineno, "has a global and a local variable of one name"))
        elif isinstance(node, ast.stmt) and type(node) in _REFUSED:
            found.append((node.lineno, _REFUSED[type(node)]))
        elif isinstance(node, ast.Try) and node.finalbody:
            found.append((node.finalbody[0].lineno, "has a finally clause"))
    return min(found)[::-1] if found else None
