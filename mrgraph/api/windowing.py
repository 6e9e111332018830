"""Builds the nodes of a `select`, an `assign` or a `filter` whose expressions contain windows.

Each window becomes a temporary column, which a node of its own computes for all the windows that
have the same keys. What is left of the expressions is evaluated row by row, as usual.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from mrgraph.api.arguments import require_columns
from mrgraph.api.collection import Collection
from mrgraph.api.combining import combine_node
from mrgraph.data import categories
from mrgraph.data.keys import check_key_type
from mrgraph.ir.aggregates import Aggregation, Custom
from mrgraph.ir.arrange import Unify
from mrgraph.ir.expr import Call, Col, Expr, Lit, col, lit
from mrgraph.ir.expr_analysis import columns_of
from mrgraph.ir.map import Filter, Names, Project, Step, describe_outputs, mapped, selection
from mrgraph.ir.node import caller_origin, fold_graph, post_order
from mrgraph.ir.reshaping import Drop
from mrgraph.ir.window import Window, WindowAggregate, WindowFunction, WindowStep
from mrgraph.ir.window_expr import BoundWindow, bind_windows, with_inputs

TableT = TypeVar("TableT", bound=Collection[Any])

# The name of a temporary column mentions this many of the columns that it comes from.
_MAX_NAMED_COLUMNS = 3


def select_windows(table: TableT, outputs: Mapping[str, Expr]) -> TableT:
    builder = _Builder(table, "select", describe_outputs(outputs.items()))
    exprs = builder.without_windows(list(outputs.values()))
    builder.project(dict(zip(outputs, exprs, strict=True)), keeps_others=False)
    return builder.table


def assign_windows(table: TableT, outputs: Mapping[str, Expr]) -> TableT:
    builder = _Builder(table, "assign", describe_outputs(outputs.items()))
    names, exprs = list(outputs), list(map(bind_windows, outputs.values()))
    while exprs:
        if _windows_in(exprs[0]):
            exprs = builder.compute_some(exprs, names)
        else:
            builder.project({names.pop(0): exprs.pop(0)})
    return builder.without_temporaries()


def filter_windows(table: TableT, condition: Expr) -> TableT:
    builder = _Builder(table, "filter", str(condition))
    (condition,) = builder.without_windows([condition])
    builder.require([condition])
    builder.apply(Filter(origin=builder.origin, condition=condition))
    return builder.without_temporaries()


def _windows_in(expr: Expr) -> list[BoundWindow]:
    return [part for part in post_order([expr]) if isinstance(part, BoundWindow)]


class _Keys(NamedTuple):
    """What windows must have in common to share a node. Expressions are given by their numbers."""

    is_ordered: bool
    by: frozenset[int]
    order: tuple[tuple[int, bool], ...]


class _Builder(Generic[TableT]):
    """Extends a Table by one node after another."""

    def __init__(self, table: TableT, verb: str, arguments: str) -> None:
        self.table, self.origin = table, caller_origin(verb, arguments)
        # A number for each distinct expression, and the temporary column of those that have one.
        self._numbers: dict[Hashable, int] = {}
        self._temporaries: dict[int, str] = {}
        # How often each column has been assigned, since that changes what its name stands for.
        self._versions: Counter[str] = Counter()
        self._latest_keys: _Keys | None = None

    def require(self, exprs: Sequence[Expr]) -> None:
        """Raises KeyError if an expression reads a column that the Table lacks."""
        if (names := self.table._names) is not None:
            temporaries = set(self._temporaries.values())
            read = sorted(set().union(*map(columns_of, exprs)) - temporaries)
            require_columns([n for n in names if n not in temporaries], read, self.origin.verb)

    def apply(self, step: Step) -> None:
        self.table = self.table._like(mapped(self.table._node, step))

    def project(self, outputs: Mapping[str, Expr], keeps_others: bool = True) -> None:
        self.require(list(outputs.values()))
        pairs = tuple(outputs.items())
        self.apply(Project(origin=self.origin, outputs=pairs, keeps_others=keeps_others))
        self._versions.update(outputs.keys())

    def without_temporaries(self) -> TableT:
        table, temporaries = self.table, tuple(self._temporaries.values())
        if table._names is None:
            node = mapped(table._node, Drop(origin=self.origin, names=temporaries, strict=True))
            return table._like(node) if temporaries else table
        kept = tuple(name for name in table._names if name not in temporaries)
        return table._like(mapped(table._node, selection(kept, self.origin)))

    def without_windows(self, exprs: list[Expr]) -> list[Expr]:
        """Computes all the windows, and returns the expressions with columns in their place."""
        exprs = list(map(bind_windows, exprs))
        while any(map(_windows_in, exprs)):
            exprs = self.compute_some(exprs)
        return exprs

    def compute_some(self, exprs: list[Expr], names: Sequence[str] = ()) -> list[Expr]:
        """Computes one node's windows, and returns the expressions with columns in their place.

        If the expressions are to be assigned in turn, `names` are their columns. A window must wait
        for the windows within it, and for the assignments that it reads.
        """
        numbers = fold_graph(exprs, self._number)
        ready: dict[_Keys, list[tuple[int, BoundWindow]]] = defaultdict(list)
        waiting = set()
        for index, expr in enumerate(exprs):
            for window in _windows_in(expr):
                keys = _keys_of(window, numbers)
                if len(_windows_in(window)) == 1 and columns_of(window).isdisjoint(names[:index]):
                    ready[keys].append((index, window))
                else:
                    waiting.add(keys)
        # Consecutive nodes with the same keys share a sort, so they are kept together.
        keys = self._latest_keys = min(
            ready, key=lambda keys: (keys != self._latest_keys, keys in waiting, keys.is_ordered)
        )
        new = {numbers[w]: w for _, w in ready[keys] if numbers[w] not in self._temporaries}
        if windows := list(new.values()):
            self.require(windows)
            (self._add_ordered if keys.is_ordered else self._add_aggregates)(windows, numbers)
        computed = set(ready[keys])

        def replaced(index: int, expr: Expr) -> Expr:
            def visit(part: Expr, *inputs: Expr) -> Expr:
                if (index, part) in computed:
                    return col(self._temporaries[numbers[part]])
                return with_inputs(part, inputs)

            return fold_graph([expr], visit)[expr]

        return [replaced(index, expr) for index, expr in enumerate(exprs)]

    def _number(self, part: Expr, *inputs: int) -> int:
        """Returns a number that is the same for expressions that are written alike."""
        key: Hashable
        if isinstance(part, Col):
            key = part.name, self._versions[part.name]
        elif isinstance(part, Lit):
            key = repr(part.value)
        elif isinstance(part, Call):
            key = part.function, repr(part.options), inputs
        else:
            assert isinstance(part, BoundWindow)
            key = part.function, part.options, part.descending, inputs, BoundWindow
        return self._numbers.setdefault(key, len(self._numbers))

    def _new_name(self, number: int, expr: Expr, *words: str) -> str:
        """Names a temporary column after those that it comes from, for plans and messages."""
        sources = [name.strip("_") for name in sorted(columns_of(expr))[:_MAX_NAMED_COLUMNS]]
        name = "__" + "_".join([*words, *sources, str(len(self._temporaries) + 1)])
        while name in (self.table._names or ()):
            name += "_"
        self._temporaries[number] = name
        return name

    def _column(self, expr: Expr) -> str:
        """Returns the name of a column that has the expression's values, and adds it if need be."""
        if isinstance(expr, Col):
            return expr.name
        number = fold_graph([expr], self._number)[expr]
        if number not in self._temporaries:
            self.project({self._new_name(number, expr): expr})
        return self._temporaries[number]

    def _outputs(self, added: Sequence[str]) -> Names:
        return None if self.table._names is None else (*self.table._names, *added)

    def _add_ordered(self, windows: list[BoundWindow], numbers: Mapping[Expr, int]) -> None:
        by = tuple(dict.fromkeys(map(self._sortable_key, windows[0].by)))
        order: dict[str, bool] = {}
        for key, descending in zip(windows[0].order_by, windows[0].descending, strict=True):
            order.setdefault(self._column(key), descending)
        functions = {}
        for window in windows:
            column = self._column(window.arguments[0]) if window.arguments else ""
            name = self._new_name(
                numbers[window], col(column) if column else lit(0), window.function
            )
            rows = window.options[0] if window.options else None
            functions[name] = WindowFunction(name=window.function, column=column, rows=rows)
        node = Window(
            inputs=(self.table._node,),
            origin=self.origin,
            by=by,
            order=tuple(pair for pair in order.items() if pair[0] not in by),
            steps=(WindowStep(origin=self.origin, outputs=tuple(functions.items())),),
            outputs=self._outputs(list(functions)),
        )
        self.table = self.table._like(node)

    def _sortable_key(self, key: Expr) -> str:
        """Groups need no particular order, so categories that lack one sort as plain values."""
        name, schema = self._column(key), self.table._schema
        if schema is None or not categories.lacks_order(type := schema.field(name).type):
            return name
        return self._column(col(name).cast(categories.value_type(type)))

    def _add_aggregates(self, windows: list[BoundWindow], numbers: Mapping[Expr, int]) -> None:
        by = tuple(dict.fromkeys(map(self._column, windows[0].by)))
        rows = self.table
        for name in by if rows._schema else ():
            check_key_type(rows._schema.field(name), "over")  # type: ignore[union-attr]
        aggregates: dict[str, Aggregation] = {}
        for window in windows:
            (aggregate,) = window.options
            function = getattr(aggregate, "function", type(aggregate).__name__.lower())
            name = self._new_name(numbers[window], (*window.arguments, lit(0))[0], function)
            arguments = (x.name if isinstance(x, Col) else x for x in window.arguments)
            aggregates[name] = aggregate.with_arguments(*arguments)
        keyed, keys = rows, by or ("__all_rows",)
        if not by:
            step = Project(origin=self.origin, outputs=((keys[0], lit(0)),), keeps_others=True)
            keyed = rows._like(mapped(rows._node, step))
        groups = keyed._like(combine_node(keyed, keys, aggregates, None, self.origin))
        if any(isinstance(aggregate, Custom) for aggregate in aggregates.values()):
            groups = groups._like(Unify(inputs=(groups._node,), origin=self.origin))
        node = WindowAggregate(
            inputs=(rows._node, groups._node),
            origin=self.origin,
            by=by,
            aggregates=tuple(aggregates),
            outputs=self._outputs(list(aggregates)),
        )
        self.table = type(rows)(node, rows, groups)


def _keys_of(window: BoundWindow, numbers: Mapping[Expr, int]) -> _Keys:
    is_ordered = window.function != "aggregate"
    order = zip(map(numbers.__getitem__, window.order_by), window.descending, strict=True)
    by = frozenset(map(numbers.__getitem__, window.by))
    return _Keys(is_ordered, by, tuple(order) if is_ordered else ())
