"""Bags and Tables in one process: lifetimes, settings and mistakes."""

import datetime
import gc
import pickle
import weakref

import pytest

import mrgraph as mr


def test_an_iterator_source_can_be_computed_only_once():
    once = mr.from_local(iter([1, 2]))
    assert once.compute() == [1, 2]
    with pytest.raises(mr.TaskError, match="used up"):
        once.compute()


def test_persisted_data_is_freed_without_the_cycle_collector():
    class Payload:
        pass

    gc.disable()
    try:
        for free in (mr.Bag.unpersist, lambda bag: None):
            bag = mr.from_sequence([1]).map(lambda _: Payload()).persist()
            alive = weakref.ref(bag.local()[0])
            assert alive()
            free(bag)
            del bag
            assert not alive()
    finally:
        gc.enable()


def test_computing_an_unpersisted_collection_raises():
    bag = mr.from_sequence([1]).persist()
    bag.unpersist()
    with pytest.raises(ValueError, match="unpersisted"):
        bag.compute()


@pytest.mark.parametrize(
    ("error", "mistake"),
    [
        (KeyError, lambda table: table.select("missing")),
        (KeyError, lambda table: table.filter(mr.col("missing") > 0)),
        (KeyError, lambda table: table.sort("missing")),
        (TypeError, lambda table: table.assign(c=mr.col("a") - mr.col("b"))),
        (TypeError, lambda table: table.filter(lambda row: True)),
        (ValueError, lambda table: table.rename(a="b")),
        (ValueError, lambda table: table.sample(2)),
        (TypeError, lambda table: table.to_bag().map(3)),
        (TypeError, lambda table: mr.concat([table, table.to_bag()])),
        (TypeError, bool),
        (TypeError, list),
        (TypeError, lambda table: bool(table.count())),
        (TypeError, lambda table: table.count() == 1),
    ],
)
def test_mistakes_raise_when_the_graph_is_built(error, mistake):
    table = mr.from_table({"a": [1], "b": ["x"]})
    with pytest.raises(error):
        mistake(table)


def test_a_stop_iteration_in_a_function_is_an_error_and_not_the_end():
    def stop(record):
        raise StopIteration

    bag = mr.from_sequence([(1, 2)])
    for verb in (bag.map, bag.filter, bag.flat_map, bag.map_values, bag.map_partitions):
        with pytest.raises(mr.TaskError):
            verb(stop).compute()


def test_settings_come_from_the_context_then_the_environment(monkeypatch):
    monkeypatch.setenv("MRGRAPH_BUFFER", "plenty")
    with pytest.raises(ValueError, match="MRGRAPH_BUFFER='plenty'"):
        mr.Context()
    with mr.Context(buffer="1.5KB"):
        assert mr.from_sequence([1]).compute() == [1]


def test_to_networkx_gives_the_logical_graph():
    numbers = mr.from_sequence([1])
    graph = mr.concat([numbers.map(abs), numbers]).to_networkx()
    assert sorted(graph.edges()) == [(0, 1), (0, 2), (1, 2)]
    assert graph.nodes[1]["label"] == "map abs"


def test_rows_keep_their_names_and_dates_in_json(tmp_path):
    table = mr.from_table({"dose (mg)": [1], "class": [datetime.date(2020, 1, 2)]})
    table.to_bag().to_json(tmp_path / "out")
    assert mr.read_json(tmp_path / "out").compute() == [{"dose (mg)": 1, "class": "2020-01-02"}]


def test_a_comparison_with_none_is_refused():
    with pytest.raises(TypeError, match="is_null"):
        mr.from_table({"x": [1]}).filter(mr.col("x") != None)  # noqa: E711


def test_a_traceback_starts_at_the_users_function():
    def fails(*_):
        raise KeyError("mine")

    table = mr.from_table({"x": [1, 2]})
    for job in (
        mr.from_sequence([1, 2]).map(fails),
        mr.from_sequence([(0, "a"), (0, "b")]).combine(fails),
        table.aggregate(x=mr.Aggregate("x", fails, fails)),
    ):
        with pytest.raises(mr.TaskError) as raised:
            job.compute()
        assert raised.value.traceback.count('File "') == 1 and "in fails" in raised.value.traceback


def test_a_row_that_release_0_1_0_pickled_loads():
    row = pickle.loads(b"cmrgraph.runtime.rows\n_make_row\n((Vx\nVy\nt(I1\nI2\nttR.")
    assert (row.x, row.y) == (1, 2)
