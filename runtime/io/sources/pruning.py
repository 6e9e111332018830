"""Finds the pieces of a source, such as folders or row groups, that a filter cannot rule out."""

import functools
import operator
from collections.abc import Callable

import numpy as np

from mrgraph.functions.values import Mask
from mrgraph.ir.expr import Call, Col, Expr
from mrgraph.ir.expr_analysis import conjuncts
from mrgraph.ir.node import post_order

_CONNECTIVES = {"&": operator.and_, "|": operator.or_}


def may_pass(predicate: Expr, count: int, test: Callable[[Expr], Mask | None]) -> Mask:
    """Returns whether each of `count` pieces may hold a row for which the predicate is true.

    `test` answers for one of the conditions that `&` and `|` join, or returns None if it cannot.
    """
    parts, reached = list(post_order([predicate])), {predicate}
    for part in reversed(parts):
        if part in reached and isinstance(part, Call) and part.function in _CONNECTIVES:
            reached.update(part.arguments)
    masks: dict[Expr, Mask] = {}
    for part in filter(reached.__contains__, parts):
        if isinstance(part, Call) and part.function in _CONNECTIVES:
            arguments = (masks[argument] for argument in part.arguments)
            masks[part] = functools.reduce(_CONNECTIVES[part.function], arguments)
        else:
            mask = test(part)
            masks[part] = np.ones(count, bool) if mask is None else mask
    return masks[predicate]


def allowed_values(predicate: Expr | None, column: str | None) -> frozenset[str] | None:
    """Returns the texts to which the predicate confines a column by `isin`, or None for any."""
    for term in conjuncts(predicate) if predicate is not None else ():
        if isinstance(term, Call) and term.function == "isin":
            argument = term.arguments[0]
            are_texts = all(isinstance(option, str) for option in term.options)
            if isinstance(argument, Col) and argument.name == column and are_texts:
                return frozenset(term.options)
    return None
