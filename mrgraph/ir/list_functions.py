"""The methods of `expr.list`, and their entries in the table of functions."""

from functools import partial

from mrgraph.functions import list_reductions, lists
from mrgraph.functions.function import Function, checked
from mrgraph.ir.function_table import ExprT, Namespace, unary_method


def _extreme(name: str, is_greatest: bool) -> Function:
    kernel = partial(list_reductions.extreme, is_greatest)
    rule = list_reductions.extreme_type
    return checked(name, rule, kernel, can_raise=False, takes_categories=True)


class ListFunctions(Namespace[ExprT]):
    """The functions on each row's list or vector. All but `len` skip its null elements."""

    len = unary_method(
        checked("list.len", lists.length_type, lists.length, can_raise=False),
        "Counts the elements, nulls included.",
    )
    sum = unary_method(
        checked("list.sum", list_reductions.sum_type, list_reductions.total),
        "Adds the elements. The sum of none is 0.",
    )
    mean = unary_method(
        checked("list.mean", list_reductions.mean_type, list_reductions.mean, can_raise=False),
        "Gives the mean of the elements, or null if there are none.",
    )
    min = unary_method(
        _extreme("list.min", is_greatest=False),
        "Gives the first element in the order of `sort`, or null if there are none.",
    )
    max = unary_method(
        _extreme("list.max", is_greatest=True),
        "Gives the last element in the order of `sort`, or null if there are none.",
    )
