"""Decides the mark on a step that calls a user's function: whether that runs as machine code.

Only a run can show that a function was compiled. Before it, a function at most may be.
"""

import importlib.util
from collections.abc import Hashable, Iterable, Sequence
from typing import Literal, NamedTuple

from mrgraph.ir.node import Node
from mrgraph.lowering import python
from mrgraph.lowering.physical.outline import Part
from mrgraph.runtime.execution.function_measures import FunctionMeasure

Badge = Literal["compiled", "partly compiled", "compilable", "kernel", "Python"]

# The label of a step ends with this if a kernel may replace its function.
KERNEL_SUFFIX = " (kernel)"


class Mark(NamedTuple):
    badge: Badge
    # Why the function is not compiled, or the condition on which it is.
    note: str = ""


def marks_before_run(sinks: Sequence[Node], setting: str) -> dict[Hashable, Mark]:
    """Returns the mark of each `(id(function), origin)` that the compiler would be given.

    `setting` is the value of the setting `compile`.
    """
    refusal = None
    if setting == "off":
        refusal = 'the setting compile is "off"'
    elif not importlib.util.find_spec("llvmlite"):
        refusal = "llvmlite is not installed"
    marks: dict[Hashable, Mark] = {}
    for origin, function in python.obstacles.functions_to_compile(sinks):
        if (key := (id(function), origin)) not in marks:
            reason = refusal or python.obstacles.first_obstacle(function)
            marks[key] = Mark("Python", reason) if reason else Mark("compilable")
    return marks


def marks_after_run(functions: Iterable[FunctionMeasure]) -> list[Mark]:
    return [Mark("compiled") if f.compiled else Mark("Python", f.reason or "") for f in functions]


def mark_of(part: Part, marks: Sequence[Mark], has_run: bool) -> Mark | None:
    """Returns the mark of a step, given those of all functions. A built-in step has none."""
    own = [marks[number] for number in part.functions]
    refused = [mark for mark in own if mark.badge == "Python"]
    if part.kind == "SplitWords":
        return Mark("kernel")
    if part.kind == "Combine" and part.label.endswith(KERNEL_SUFFIX):
        # A run does not record whether a built-in fold, such as a sum, could use its kernel.
        if not (has_run and own):
            return Mark("kernel", "if the values are numbers")
        if not refused:
            return Mark("kernel")
    if has_run and 0 < len(refused) < len(own):
        return Mark("partly compiled", refused[0].note)
    return next(iter(refused + own), Mark("Python") if part.calls_python else None)
