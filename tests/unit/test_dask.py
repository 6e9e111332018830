"""How the tasks of a Dask graph are placed on ranks, and which versions of Dask are allowed."""

import tomllib
import warnings

import dask
import pytest
from packaging.requirements import Requirement

import mrgraph as mr
from harness import ROOT
from mrgraph.ir.task_graph import TaskGraphShape
from mrgraph.lowering.cost.task_placement import assign
from mrgraph.runtime.dask.versions import NEWEST_TESTED, OLDEST_TESTED, warn_if_untested


def shape_of(inputs, layers):
    return TaskGraphShape(inputs, layers, [], frozenset(), frozenset(), (len(inputs) - 1,))


def span(chains, layer):
    """Returns the busiest rank's number of tasks in a layer, summed over the supersteps."""
    loads = {}
    for chain in chains:
        by_rank = loads.setdefault(chain.step, {})
        by_rank[chain.rank] = by_rank.get(chain.rank, 0) + (chain.layer == layer)
    return sum(max(by_rank.values()) for by_rank in loads.values())


def test_tasks_that_share_an_input_run_in_parallel():
    inputs = [(), *[(0,)] * 64, tuple(range(1, 65))]
    assert span(assign(shape_of(inputs, [0, *[1] * 64, 2]), 8, 100), 1) == 8


def test_branches_off_a_chain_run_in_parallel():
    inputs = [(), (0,)]
    for step in range(0, 126, 2):
        inputs += [(step,), (step + 2,)]
    chains = assign(shape_of([*inputs, tuple(range(1, 128, 2))], [*[0, 1] * 64, 2]), 8, 200)
    assert span(chains, 1) <= 9
    assert max(chain.step for chain in chains) <= 3


def test_a_tree_moves_one_value_for_each_other_rank():
    inputs, layers = [], []

    def grow(height):
        below = (grow(height - 1), grow(height - 1)) if height else ()
        inputs.append(below), layers.append(bool(height))
        return len(inputs) - 1

    grow(10)
    chains = assign(shape_of(inputs, layers), 8, 32)
    assert sum(source.rank != chain.rank for chain in chains for source in chain.inputs) == 7
    assert span(chains, 0) == 128


@pytest.mark.parametrize("year, month", [OLDEST_TESTED, NEWEST_TESTED])
@pytest.mark.parametrize("months_later", [-1, 0, 1])
def test_a_version_that_the_extras_exclude_draws_one_warning(
    monkeypatch, year, month, months_later
):
    year, month = divmod(12 * year + month - 1 + months_later, 12)
    version = f"{year}.{month + 1}.0"
    monkeypatch.setattr(dask, "__version__", version)
    warn_if_untested.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [mr.dask_get({"x": (abs, -n)}, "x") for n in (1, 2)] == [1, 2]
    count = sum(f"but Dask {version} is installed" in str(w.message) for w in caught)

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for extra in "dask", "test", "bench":
        requirements = map(Requirement, project["optional-dependencies"][extra])
        (allowed,) = (r.specifier for r in requirements if r.name == "dask")
        assert count == (0 if version in allowed else 1)
