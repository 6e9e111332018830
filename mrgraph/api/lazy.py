"""The base class of collections and lazy values, and `compute`, `explain` and `visualize`.

These three functions treat several items as one graph. A sink is the node in which a graph ends,
and whose result a run returns.
"""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, NoReturn, TypeVar

from mrgraph.api.dask_scheduler import sink_for
from mrgraph.api.own_frames import hides_own_frames
from mrgraph.driver.current import current_engine
from mrgraph.ir.node import Node, Origin, caller_origin, function_name
from mrgraph.lowering import python
from mrgraph.lowering.physical.outline import Outline, outline_graph
from mrgraph.report.text import obstacles_text, outline_text

if TYPE_CHECKING:
    import graphviz
    import networkx

R = TypeVar("R", covariant=True)
Stage = Literal["logical", "optimized", "physical"]
File = str | os.PathLike[str]


class Lazy(Generic[R]):
    """A collection or a value that is not evaluated until it is computed."""

    _node: Node

    def _sink(self, origin: Origin, root: int | None) -> Node:
        """Returns the sink whose result a run must produce to compute this item."""
        raise NotImplementedError

    def _value(self, result: Any) -> R:
        """Converts the result of this item's sink to the value that the user gets."""
        raise NotImplementedError

    @hides_own_frames
    def compute(self, *, root: int | None = None) -> R:
        """Collective. Runs the graph, and returns the same result on every rank.

        A Bag gives a list, and a Table gives a `pyarrow.Table`. With `root`, only that rank gets
        the result, and the other ranks get None.
        """
        value: R = compute(self, root=root)[0]
        return value

    def explain(self, stage: Stage = "physical", *, ranks: int | None = None) -> str:
        """Returns the plan as text, without running it. It is not collective.

        `stage` is `"logical"`, `"optimized"` or `"physical"`. With `ranks`, the plan is made for
        that number of ranks.
        """
        return explain(self, stage=stage, ranks=ranks)

    def visualize(
        self,
        file: File | None = None,
        *,
        stage: Stage = "physical",
        ranks: int | None = None,
        detailed: bool = False,
    ) -> graphviz.Digraph:
        """Returns the plan as a Graphviz graph, without running it. It is not collective.

        Rank 0 also writes the picture to `file`, if given. `stage` and `ranks` are as in `explain`.
        The picture shows the steps that you wrote, or with `detailed` every operator.
        """
        return visualize(self, file=file, stage=stage, ranks=ranks, detailed=detailed)

    def to_networkx(self) -> networkx.MultiDiGraph:
        """Returns the logical graph as a NetworkX graph.

        Its nodes are integers, with the attributes `label`, `kind` and `line`.
        """
        import networkx

        graph = networkx.MultiDiGraph()
        for number, vertex in enumerate(outline_graph([self._node]).vertices):
            graph.add_node(number, label=vertex.label, kind=vertex.kind, line=vertex.place)
            graph.add_edges_from((source, number) for source in vertex.inputs)
        return graph

    def __bool__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} is lazy and has no truth value: compute() it")


class Delayed(Lazy[R]):
    """A single lazy value, such as a count, an aggregate or a write that has not run yet."""

    def __init__(self, sink: Node, finish: Callable[[Any], R]) -> None:
        self._node = sink
        self._finish = finish

    def _sink(self, origin: Origin, root: int | None) -> Node:
        return self._node

    def _value(self, result: Any) -> R:
        return self._finish(result)

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("a lazy value cannot be compared: compute() it")

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<lazy {self._node.origin.verb}>"


def _sinks(items: Sequence[Lazy[Any]], verb: str, root: int | None = None) -> list[Node]:
    """Checks that a user's arguments are lazy, and returns the sink of each."""
    for item in items:
        if not isinstance(item, Lazy):
            raise TypeError(f"{verb} takes collections and lazy values, not {type(item).__name__}")
    origin = caller_origin(verb)
    return [item._sink(origin, root) for item in items]


@hides_own_frames
def compute(*items: Lazy[Any], root: int | None = None) -> tuple[Any, ...]:
    """Collective. Computes several items as one graph, so that they share scans and shuffles.

    It returns a tuple with one result per item. With `root`, only that rank gets the results, and
    the other ranks get a tuple of None.
    """
    engine = current_engine()
    if root is not None and not 0 <= (root := operator.index(root)) < engine.size:
        raise ValueError(f"root must be a rank from 0 to {engine.size - 1}, not {root}")
    results = engine.run(_sinks(items, "compute", root), "compute") if items else []
    # Every rank converts its results, even with `root`, so that an error here is raised on all
    # ranks.
    values = tuple(item._value(result) for item, result in zip(items, results, strict=True))
    return values if root is None or engine.receives(root) else (None,) * len(items)


def _sinks_to_show(
    items: Sequence[Lazy[Any]], verb: str, stage: Stage, ranks: int | None
) -> list[Node]:
    """Checks a user's arguments, and returns the sinks of lazy items or of Dask collections."""
    if stage not in ("logical", "optimized", "physical"):
        raise ValueError(f"stage must be 'logical', 'optimized' or 'physical', not {stage!r}")
    if ranks is not None and operator.index(ranks) < 1:
        raise ValueError(f"ranks must be 1 or more, not {ranks}")
    if items and all(hasattr(item, "__dask_graph__") for item in items):
        return [sink_for(items, verb)]
    if not (sinks := _sinks(items, verb)):
        raise TypeError(f"{verb} needs a collection or a lazy value")
    return sinks


def _outline(sinks: Sequence[Node], stage: Stage, ranks: int | None) -> Outline:
    if stage == "logical":
        return outline_graph(sinks)
    return current_engine().outline(sinks, stage, ranks)


def explain(*items: Lazy[Any], stage: Stage = "physical", ranks: int | None = None) -> str:
    """Returns the plan that `compute(*items)` would run, as text. It is not collective.

    `stage` is `"logical"`, `"optimized"` or `"physical"`. With `ranks`, the plan is made for that
    number of ranks.
    """
    text = outline_text(_outline(_sinks_to_show(items, "explain", stage, ranks), stage, ranks))
    nodes = [item._node for item in items if isinstance(item, Lazy) and stage == "physical"]
    return text + obstacles_text(
        (origin, function_name(function), obstacle)
        for origin, function, obstacle in python.obstacles.obstacles_in(nodes)
    )


def visualize(
    *items: Lazy[Any] | File,
    file: File | None = None,
    stage: Stage = "physical",
    ranks: int | None = None,
    detailed: bool = False,
) -> graphviz.Digraph:
    """Returns the plan that `compute(*items)` would run, as a Graphviz graph.

    It is not collective. Rank 0 also writes the picture to `file`, which may be passed as the last
    positional argument too. `stage` and `ranks` are as in `explain`. The picture shows the steps
    that you wrote, or with `detailed` every operator.
    """
    from mrgraph.report import picture  # This imports graphviz.

    lazy_items: list[Any] = list(items)
    if file is None and lazy_items and isinstance(lazy_items[-1], str | os.PathLike):
        file = lazy_items.pop()
    sinks = _sinks_to_show(lazy_items, "visualize", stage, ranks)
    if detailed or stage != "physical":
        graph = picture.of_operators(_outline(sinks, stage, ranks))
    else:
        engine = current_engine()
        plan = functools.partial(engine.outline, sinks, stage, ranks)
        graph = picture.before_run(sinks, engine.settings.compile, plan)
    if file is not None and current_engine().rank == 0:
        picture.save(graph, file)
    return graph
