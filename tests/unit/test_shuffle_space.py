"""How a shuffle space chooses its grid, and the mistakes that it refuses."""

import itertools
import math
import random
import re

import pytest
from spaces import numbered, seen, space_of

import mrgraph as mr
from mrgraph.lowering.cost.grid import Grid, Load, choose_grid, grid_seconds


def grids(*reducers, ranks):
    """Returns each reducer's grid in the plan, as {map name: axis length}."""
    found = re.findall(r"-> \S+ on grid ([\dx ]+) \((.*?)\)", mr.explain(*reducers, ranks=ranks))
    return [
        dict(zip(names.split(" x "), map(int, shape.split(" x ")), strict=True))
        for shape, names in found
    ]


@pytest.mark.parametrize(
    ("maps", "shape", "error", "message"),
    [
        (["a", "z"], None, KeyError, r"no map 'z'; there are \['a', 'b'\]"),
        (["a"], {"z": 1}, KeyError, "no map 'z'"),
        ([], None, TypeError, "needs the names"),
        ([["a", "b"]], None, TypeError, "names of maps"),
        (["a", "a"], None, ValueError, "under two names"),
        (["a"], (2, 2), TypeError, "must be a dict"),
        (["a"], {"a": 0}, ValueError, "positive integer"),
        (["a"], {"a": 1.5}, ValueError, "positive integer"),
    ],
)
def test_mistakes_raise_when_the_graph_is_built(maps, shape, error, message):
    with pytest.raises(error, match=message):
        space_of(a=[], b=[]).reduce(seen, *maps, shape=shape)


def test_a_space_takes_named_bags():
    with pytest.raises(TypeError, match="name=bag"):
        mr.ShuffleSpace()
    with pytest.raises(TypeError, match="expects a Bag of pairs, not list"):
        mr.ShuffleSpace(a=[(1, 2)])


def test_the_grid_follows_the_sizes():
    space = space_of(few=numbered(2), a=numbered(9000), b=numbered(9000), c=numbered(36000))
    assert grids(space.reduce(seen, "few", "a"), ranks=16) == [{"few": 1, "a": 16}]
    assert grids(space.reduce(seen, "a", "b"), ranks=16) == [{"a": 4, "b": 4}]
    assert grids(space.reduce(seen, "a", "c"), ranks=16) == [{"a": 2, "c": 8}]
    assert grids(space.reduce(seen, "a", "b", shape={"a": 5}), ranks=16) == [{"a": 5, "b": 3}]
    (wide,) = grids(space.reduce(seen, "a", "b"), ranks=1536)
    assert sorted(wide.values()) == [32, 48]


def test_a_space_is_split_only_where_that_is_cheaper():
    space = space_of(mol=numbered(50), site=numbered(90000), lab=numbered(50), x=numbered(90000))
    star = space.reduce(seen, "mol", "site"), space.reduce(seen, "site", "lab")
    assert grids(*star, ranks=7) == [{"mol": 1, "site": 7, "lab": 1}] * 2
    apart = space.reduce(seen, "mol", "site"), space.reduce(seen, "x", "lab")
    assert grids(*apart, ranks=7) == [{"mol": 1, "site": 7}, {"x": 7, "lab": 1}]


def test_the_picture_shows_the_links_and_the_grid():
    reducer = space_of(mol=[], site=[]).reduce(seen, "mol", "site", shape={"mol": 2, "site": 3})
    assert "reduce seen over mol x site" in reducer.visualize(stage="logical").source
    assert "shuffle space" in reducer.visualize(ranks=6).source


def test_the_chosen_grid_is_the_best_of_all():
    rng = random.Random(0)
    for _ in range(40):
        ranks, axes = rng.choice([1, 2, 7, 12, 13, 24, 31]), rng.randint(1, 3)
        keys = [rng.choice([1, 3, 50, math.inf]) for _ in range(axes)]
        loads = [
            Load(10 ** rng.uniform(0, 2), tuple(rng.sample(range(axes), rng.randint(1, axes))))
            for _ in range(4)
        ]
        shapes = itertools.product(range(1, ranks + 1), repeat=axes)
        best = min(grid_seconds(Grid(s), loads, keys) for s in shapes if math.prod(s) <= ranks)
        chosen = choose_grid(ranks, axes, loads, keys)
        assert chosen.cells <= ranks
        assert grid_seconds(chosen, loads, keys) <= best * 1.000001


def test_cells_and_ranks():
    grid = Grid((2, 3))
    assert [grid.coordinates(rank) for rank in (0, 4, 6)] == [(0, 0), (1, 1), None]
    assert (grid.ranks_at({0: 1}), grid.ranks_at({1: 1})) == ([3, 4, 5], [1, 4])
    assert grid.copies([0]) == 3


def test_a_reducer_that_returns_a_bare_record_is_refused():
    space = mr.ShuffleSpace(a=mr.from_sequence([(1, 2)]), b=mr.from_sequence([(3, 4)]))
    with pytest.raises(mr.TaskError, match="any number of records"):
        space.reduce(lambda a, b: {"score": 0.5}, "a", "b").compute()
