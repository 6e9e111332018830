"""Follows the CSV columns that hold formatted numbers or dates as text, such as 1,234.50.

Such a column is valid text, so reading it is no error. When a step uses it as a number or a date,
the step's error names the option that would read it as one. A step that would only put the text in
the wrong order, or join two such columns with `+`, draws a warning.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from mrgraph.driver.warn import warn
from mrgraph.errors import Message, message_of
from mrgraph.functions.formatted_text import Advice, advice_for
from mrgraph.ir.aggregates import Builtin
from mrgraph.ir.combine import Combine, CombineAll
from mrgraph.ir.expr import Call, Col, Expr
from mrgraph.ir.map import Filter, Map, Project
from mrgraph.ir.merge import Merge
from mrgraph.ir.node import Node, post_order
from mrgraph.ir.sort import Sort, TopK
from mrgraph.runtime.launch.launcher import current_launch

_ORDERING_FUNCTIONS = ("<", "<=", ">", ">=", "clip", "minimum", "maximum", "fmin", "fmax")


class FormattedColumn(NamedTuple):
    """A column as `read_csv` found it."""

    name: str
    type: pa.DataType
    values: tuple[str, ...]

    def explain(self, advice: Advice) -> Message:
        found = f"read_csv read column {self.name!r} as {self.type}, but it has {advice.content}"
        return Message(f"{found}; pass ", advice.options)


# A Table's formatted columns, by their present names.
Formatted = Mapping[str, FormattedColumn]


def check_step(
    node: Node, schemas: Sequence[pa.Schema | None], inputs: Sequence[Formatted]
) -> tuple[pa.Schema | None, Formatted]:
    """Returns a node's schema and its formatted columns, given those of its inputs."""
    try:
        schema = node.output_schema(*schemas)
    except TypeError as error:
        if explanation := _explain(node, schemas, inputs):
            raise TypeError(Message(message_of(error), ". ", explanation)) from None
        raise
    for name, use in sorted(set(_uses_as_text(node, inputs[0]))):
        column = inputs[0][name]
        if (advice := advice_for(column.values)) and advice.sorts_differently:
            message = Message(
                f"{node.origin.verb} {use} {name!r} as text. ", column.explain(advice)
            )
            launch = current_launch()
            warn([(node.origin, message)], launch.rank if launch else 0)
    types = {field.name: field.type for field in schema or ()}
    passed = _passed_on(node, inputs)
    return schema, {name: c for name, c in passed.items() if types.get(name) == c.type}


def _explain(
    node: Node, schemas: Sequence[pa.Schema | None], inputs: Sequence[Formatted]
) -> Message | None:
    """Returns advice on a column that the node would accept as numbers or dates, or None."""
    advice = {c: a for side in inputs for c in side.values() if (a := advice_for(c.values))}

    def accepts(converted: Sequence[FormattedColumn]) -> bool:
        changed = []
        for schema, side in zip(schemas, inputs, strict=True):
            types = {name: advice[c].type for name, c in side.items() if c in converted}
            fields = (field.with_type(types.get(field.name, field.type)) for field in schema or ())
            changed.append(schema and pa.schema(fields))
        with contextlib.suppress(TypeError, ValueError):
            node.output_schema(*changed)
            return True
        return False

    if enough := next((column for column in advice if accepts([column])), None):
        return enough.explain(advice[enough])
    if not accepts(list(advice)):
        return None
    needed = (c for c in advice if not accepts([other for other in advice if other != c]))
    return next((column.explain(advice[column]) for column in needed), None)


def _uses_as_text(node: Node, formatted: Formatted) -> Iterator[tuple[str, str]]:
    """Yields each formatted column that the node orders or adds, with that verb."""
    ordered: list[str] = []
    if isinstance(node, Sort | TopK):
        ordered += node.by or ()
    elif isinstance(node, Combine | CombineAll):
        for _, aggregate in node.aggregates:
            if isinstance(aggregate, Builtin) and aggregate.function.startswith(("min", "max")):
                ordered.append(str(aggregate.arguments[-1]))
    elif isinstance(node, Map):
        step = node.steps[0]
        roots: list[Expr] = [step.condition] if isinstance(step, Filter) else []
        roots += [expr for _, expr in step.outputs] if isinstance(step, Project) else []
        for call in (part for part in post_order(roots) if isinstance(part, Call)):
            names = [side.name for side in call.arguments if isinstance(side, Col)]
            if call.function in _ORDERING_FUNCTIONS:
                ordered += names
            elif call.function == "+" and sum(name in formatted for name in names) == 2:
                yield names[0], "adds"
    yield from ((name, "orders") for name in ordered if name in formatted)


def _passed_on(node: Node, inputs: Sequence[Formatted]) -> Formatted:
    """Returns the formatted columns that may be among a node's outputs, by their names there."""
    if isinstance(node, Merge) and node.outputs is not None:
        sides = (*inputs, inputs[0])  # The third side is that of an outer merge's key.
        return {new: sides[side][old] for new, side, old in node.outputs if old in sides[side]}
    passed = {name: column for side in reversed(inputs) for name, column in side.items()}
    if isinstance(node, Map) and isinstance(step := node.steps[0], Project):
        outputs = dict(step.outputs)
        copies = {new: e.name for new, e in outputs.items() if isinstance(e, Col)}
        others = {name: column for name, column in passed.items() if name not in outputs}
        return others | {new: passed[old] for new, old in copies.items() if old in passed}
    return passed
