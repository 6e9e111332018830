"""Tests that data, constants and partitioners which differ between ranks give no wrong answer."""

import dataclasses
import datetime
import itertools
import math
import os
import random
import threading
import tracemalloc
import zlib
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import mrgraph as mr
from harness import on_ranks
from mrgraph import col


class Ligand:
    def __init__(self, name, process=None):
        self.name, self.process, self.tags = name, process, {"acid", "ring", name}


@dataclasses.dataclass
class Site:
    numbers: list


def adder(n):
    return lambda x: x + n


PLAIN_RECORDS = [
    lambda n: n,
    lambda n: n / 7,
    lambda n: f"{80 * '<'}{n}{80 * '>'}",
    lambda n: Decimal(n),
    lambda n: (*range(20), n),
    lambda n: np.append(np.zeros(50), n),
    lambda n: Site([0] * 20 + [n]),
]
# A difference in these may be one of rounding, of the clock or of the process.
OTHER_RECORDS = [
    lambda n: 1.7e9 + n,
    lambda n: 1e-20 * n,
    lambda n: datetime.date(2024, 1, 1) + datetime.timedelta(n),
    lambda n: {"a": [[[[[[[[n]]]]]]]]},
    lambda n: frozenset({"a", None, str(n)}),
    lambda n: pa.record_batch({"x": np.arange(100)}).slice(n, 1),
    lambda n: Ligand(str(n)),
    adder,
]
PLAIN_COLUMNS = [
    np.asarray,
    lambda order: np.stack([order, order], axis=1)[:, 1],
    lambda order: pa.array(order / 7, mask=order == 5),
    lambda order: pa.chunked_array([[[n] for n in order.tolist()]]),
    lambda order: pa.DictionaryArray.from_arrays(np.arange(100), order.astype(str)),
    lambda order: [f"word{n}" for n in order],
]
OTHER_COLUMNS = [
    lambda order: np.stack([0.0 * order, 1.7e9 + order], axis=1),
    lambda order: order.astype("datetime64[ns]"),
    lambda order: pa.array(order).cast(pa.timestamp("ns", "UTC")),
    lambda order: pa.array([[n] for n in order.tolist()], pa.list_(pa.timestamp("ns"))),
]


def swapped_on_the_last_rank(count):
    order = np.arange(count)
    if mr.rank() == mr.size() - 1:
        order[[37, count - 2]] = order[[count - 2, 37]]
    return order


@on_ranks(2, 3)
def test_two_records_in_another_order_are_refused_on_every_rank():
    order = swapped_on_the_last_rank(100)
    sources = [mr.from_sequence(map(record, order.tolist())) for record in PLAIN_RECORDS]
    sources += [mr.from_table({"x": column(order)}) for column in PLAIN_COLUMNS]
    sources.append(mr.from_sequence(swapped_on_the_last_rank(70_000)))
    for source in sources:
        with pytest.raises(ValueError, match=r"from_\w+ at .*test_agreement.* at position 37\."):
            source.compute()


@on_ranks(2, 3)
def test_other_records_in_another_order_get_rank_0s_order():
    def content(record):
        return record(0) if callable(record) else getattr(record, "name", record)

    order = swapped_on_the_last_rank(100)
    for record in OTHER_RECORDS:
        found = mr.from_sequence(map(record, order.tolist())).map(content).compute()
        assert found == [content(record(n)) for n in range(100)]
    for column in OTHER_COLUMNS:
        found, expected = (mr.from_table({"x": column(o)}) for o in (order, np.arange(100)))
        assert found.compute() == expected.compute()
    step = -1 if mr.rank() else 1
    calls = mr.from_sequence([lambda: 1, lambda: 2, lambda: 3][::step])
    assert calls.map(lambda call: call()).compute() == [1, 2, 3]
    with pytest.raises(ValueError, match="rank 0's cannot be pickled"):
        mr.from_sequence([memoryview(b"a"), memoryview(b"b")][::step]).map(bytes).compute()


@on_ranks(2)
def test_only_the_rows_of_an_arrow_slice_are_compared_and_sent():
    parent = np.arange(1 << 20, dtype=float)
    parent[2000:] *= mr.rank()
    batches = pa.table({"x": parent}).slice(0, 1000).to_batches(10)
    ids = set(map(id, batches))
    assert mr.from_sequence(batches).filter(lambda b: id(b) in ids).count().compute() == 100
    parent[999] += 1e-9 * mr.rank()
    tracemalloc.start()
    table = mr.from_table(pa.Table.from_batches(batches))
    assert table.compute()["x"].to_pylist() == list(range(1000))
    assert tracemalloc.get_traced_memory()[1] < parent.nbytes
    tracemalloc.stop()


@on_ranks(3)
def test_the_same_records_are_accepted_and_not_copied():
    order = list(range(100))
    unpicklable = [lambda n: (n, threading.Lock()), lambda n: Ligand(str(n), os)]
    for record in PLAIN_RECORDS + OTHER_RECORDS + unpicklable:
        records = list(map(record, order))
        ids = set(map(id, records))
        bag = mr.from_sequence([[record] for record in records])
        assert bag.filter(lambda boxed, ids=ids: id(boxed[0]) in ids).count().compute() == 100
    cycle, chain = [], None
    cycle.append(cycle)
    for _ in range(5000):
        chain = Ligand("link", chain)
    assert mr.from_sequence([cycle, chain, 1]).count().compute() == 3


@on_ranks(3)
def test_copies_that_differ_in_details_become_rank_0s():
    process, now = mr.broadcast((os.getpid(), datetime.datetime.now())).value
    own_now = now + datetime.timedelta(seconds=mr.rank())
    names = [f"ligand {n}" for n in range(30)]
    shuffled = random.Random(mr.rank()).sample(names, 30) if mr.rank() else names
    ligands = mr.from_sequence(Ligand(name, os.getpid()) for name in shuffled).compute()
    assert [(x.name, x.process) for x in ligands] == [(name, process) for name in names]
    records = [(n, own_now, dict.fromkeys({"x", "y", "z"}, 1 + 1e-15 * mr.rank())) for n in names]
    expected = [(name, now, {"x": 1, "y": 1, "z": 1}) for name in names]
    assert mr.from_sequence(records).compute() == expected
    table = mr.from_table({"x": np.ones(9) + 1e-15 * mr.rank(), "unread": [mr.rank()] * 9})
    assert table.select("x").compute()["x"].to_pylist() == [1.0] * 9
    chunks = pa.chunked_array([range(mr.rank()), range(mr.rank(), 9)], pa.int64())
    assert mr.from_table({"x": chunks}).compute()["x"].to_pylist() == list(range(9))
    with pytest.raises(ValueError, match="rank 0's cannot be pickled"):
        mr.from_sequence([Ligand(str(mr.rank()), threading.Lock())]).count().compute()


@on_ranks(3)
def test_an_array_is_compared_again_in_each_run(tmp_path):
    values = np.arange(1000)
    table = mr.from_table({"x": values})
    assert table.aggregate(x=mr.sum("x")).compute() == {"x": 499_500}
    values[501] = mr.rank()
    with pytest.raises(ValueError, match="position 501"):
        table.compute()
    if mr.rank() == 0:
        np.save(tmp_path / "x.npy", np.arange(1000))
    mr.broadcast(None)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert mr.from_sequence(mapped[10:20]).sum().compute() == 145
    with pytest.raises(ValueError, match="position 0"):
        mr.from_sequence(mapped[mr.rank() :][:10]).compute()


@on_ranks(2, 3)
def test_constants_that_differ_are_refused_on_every_rank():
    table = mr.from_table({"x": np.arange(100), "name": list("ab") * 50})
    local = mr.from_local_table({"x": np.arange(100)})
    n = 10 if mr.rank() < mr.size() - 1 else 90
    for graph in (
        table.filter(col("x") >= n),
        table.filter(col("x") >= 5 if n == 10 else col("x") <= 5),
        table.filter(col("x").isin(range(n))),
        table.filter(col("name").str.contains(str(n))),
        table.assign(y=col("x") * (n / 7)),
        table.assign(y=mr.lit([1.0, n])),
        table.merge(table, "name", where=col("x") > n),
        local.distinct().filter(col("x") >= n),
        table.persist().filter(col("x") >= n),
    ):
        with pytest.raises(ValueError, match=r"test_agreement.py:\d+ has .* Constants must be"):
            graph.compute()


@on_ranks(3)
def test_constants_from_a_clock_or_a_set_are_rank_0s():
    start = datetime.datetime(2024, 1, 1)
    seconds = np.arange(90)
    table = mr.from_table({"t": np.datetime64(start, "us") + seconds * 10**6, "s": 1.7e9 + seconds})
    delay = 10 + 40 * mr.rank()
    for late in col("t") >= start + datetime.timedelta(seconds=delay), col("s") >= 1.7e9 + delay:
        assert table.filter(late).count().compute() == 80
    band = table.merge(table, "t", within=datetime.timedelta(seconds=mr.rank()))
    assert band.count().compute() == 90
    names = mr.from_table({"name": list("abcdefgh")})
    assert names.filter(col("name").isin(list(set("abcde")))).count().compute() == 5


@on_ranks(3)
def test_a_ranks_own_data_may_have_its_own_constants():
    own = mr.from_local_table({"x": np.arange(3)}).filter(col("x") <= mr.rank())
    counts = own.assign(rank=mr.lit(mr.rank())).combine("rank", n=mr.count()).sort("rank")
    assert counts.compute().to_pydict() == {"rank": [0, 1, 2], "n": [1, 2, 3]}
    inferred = mr.from_local([7]).to_table("x").sample(1.0).select(rank=mr.lit(mr.rank()))
    assert inferred.compute().to_pydict() == {"rank": [0, 1, 2]}
    kept = mr.from_local_table({"x": [7]}).persist().select(rank=mr.lit(mr.rank()))
    assert kept.compute().to_pydict() == {"rank": [0, 1, 2]}
    both = mr.concat([kept, kept]).filter(col("rank") == mr.rank())
    assert both.count().compute() == 6


def keyed_jobs(partitioner):
    pairs = mr.from_local([(f"key{n}", 1) for n in range(500)])
    table = pairs.to_table("k", "n", schema={"k": str, "n": int})
    placed = pairs.repartition("key", partitioner=partitioner)
    return [
        pairs.reduce(lambda key, ones: sum(ones), partitioner=partitioner),
        pairs.combine(max, partitioner=partitioner),
        pairs.distinct(partitioner=lambda pair, ranks: partitioner(pair[0], ranks)),
        pairs.cogroup(pairs, partitioner=partitioner),
        pairs.merge(pairs, partitioner=partitioner).distinct(),
        placed.map_values(abs).combine(max),
        placed.map_partitions(set),
        table.combine("k", n=mr.sum("n"), partitioner=partitioner),
        table.repartition("k", partitioner=partitioner).distinct(),
    ]


@on_ranks(2, 3)
def test_a_partitioner_that_would_split_a_key_is_refused():
    def steady(key, ranks):
        return zlib.crc32(key.encode()) % ranks

    # No row of the one odd key leaves its rank, so no receiver sees anything wrong.
    def keeps_one_key(key, ranks):
        return mr.rank() if key == "key417" else steady(key, ranks)

    with mr.Context(buffer=256):
        assert {job.count().compute() for job in keyed_jobs(steady)} == {500}
    for partitioner in keeps_one_key, lambda key, ranks: hash(key) % ranks:
        for job in keyed_jobs(partitioner):
            with pytest.raises(mr.TaskError, match=r"the partitioner returned \d for the key"):
                job.count().compute()
        with pytest.raises(mr.TaskError, match="partitioner"):
            mr.from_local([("key417", 1), *((str(n), 1) for n in range(99))]).repartition(
                "key", partitioner=partitioner
            ).persist()


@on_ranks(3)
def test_a_partitioner_that_only_spreads_rows_may_be_random():
    bag = mr.from_sequence(range(300))
    spread = bag.repartition(abs, partitioner=lambda key, ranks: random.randrange(ranks))
    assert sorted(spread.compute()) == list(range(300))
    assert dict(spread.map(lambda n: n % 2).frequencies().compute()) == {0: 150, 1: 150}
    by_list = bag.repartition(lambda n: [n], partitioner=lambda key, ranks: key[0] % ranks)
    assert by_list.map_partitions(lambda ns: {n % 3 for n in ns}).compute() == [0, 1, 2]


@on_ranks(1, 2, 3)
def test_extremes_with_nan_are_pythons():
    cases = [list(c) for c in itertools.product([math.nan, 1.0, 2.0], repeat=4)][::2]
    forms = [float, np.float32, lambda x: (x, "name"), lambda x: x if x != x else int(x)]
    cases = [list(map(form, case)) for form in forms for case in cases[form is not float :: 3]]
    cases.append([1.0] * 9000 + [math.nan] * 9000 + [2, 0])
    bags = [mr.from_sequence(case) for case in cases]
    for extreme in min, max:
        verb = extreme.__name__
        results = mr.compute(*(getattr(bag, verb)() for bag in bags))
        assert repr(results) == repr(tuple(map(extreme, cases)))
        numbered = [list(enumerate(case)) for case in cases]
        lazy = (getattr(mr.from_sequence(c), verb)(key=lambda p: p[1]) for c in numbered)
        assert repr(mr.compute(*lazy)) == repr(
            tuple(extreme(case, key=lambda p: p[1]) for case in numbered)
        )


@on_ranks(1, 3)
def test_a_nan_hides_no_value_from_a_keys_extreme():
    cases = list(itertools.product([math.nan, 1.0, 2.0], repeat=4))
    pairs = [(key, case[n]) for n in range(4) for key, case in enumerate(cases)]
    for extreme, buffer in itertools.product((min, max), (256, 1 << 20)):
        with mr.Context(buffer=buffer):
            results = mr.from_sequence(pairs).combine(extreme).compute()
        assert len(results) == len(cases)
        for key, result in results:
            orders = itertools.permutations(cases[key]) if mr.size() > 1 else [cases[key]]
            assert repr(result) in {repr(extreme(order)) for order in orders}
