"""Tests work stealing: the same results, each record once, and no hang, whatever the timing."""

import gzip
import itertools
import operator
import os
import random
import time
import warnings
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from stealing import dawdle, eager_stealing, on_all_ranks

import mrgraph as mr
from harness import ROOT, on_ranks, run_script
from mrgraph.runtime.execution import work_stealing
from mrgraph.runtime.operators.restore_order import RestoreOrder
from mrgraph.runtime.operators.scan import Scan

# Work moves only if the idle ranks get a core while the busy one still has some left.
pytestmark = pytest.mark.alone

COUNT = 240
SEEDS = int(os.environ.get("BALANCING_SEEDS", 1))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("numbers")
    lines = "".join(f"{n:>20}\n" for n in range(COUNT))
    (folder / "lines.txt").write_text(lines)
    (folder / "lines.txt.gz").write_bytes(gzip.compress(lines.encode()))
    rows = "".join(f'{n},"two\nlines, {"x" * 20}"\n' for n in range(COUNT))
    (folder / "rows.csv").write_text(f"n,text\n{rows}")
    pq.write_table(pa.table({"n": range(COUNT)}), folder / "rows.parquet", row_group_size=50)
    (folder / "files").mkdir()
    for n in range(COUNT):
        (folder / "files" / f"{n:03}").write_text("x")
    return folder


def numbers_from(source, folder):
    """Returns a Bag of `range(COUNT)`. A Table is filtered, and lacks 3."""
    match source:
        case "sequence":
            return mr.from_sequence(range(COUNT))
        case "nested":
            return mr.from_sequence([0, COUNT // 2]).flat_map(lambda n: range(n, n + COUNT // 2))
        case "lines.txt" | "lines.txt.gz":
            return mr.read_text(folder / source).map(int)
        case "positions":
            return mr.read_text(folder / "lines.txt", include_position=True).map(lambda r: r[1])
        case "files":
            return mr.read_files(folder / source).map(lambda path: int(path[-3:]))
    reader = mr.read_csv if source == "rows.csv" else mr.read_parquet
    return reader(folder / source).filter(mr.col("n") != 3).to_bag().map(lambda row: row.n)


SOURCES = [
    *("sequence", "nested", "lines.txt", "lines.txt.gz"),
    *("positions", "files", "rows.csv", "rows.parquet"),
]


def check_job(source, sink, folder, seed):
    """Runs a chain whose slow step comes after others. Returns the number of loans."""
    wait, calls = dawdle(seed, COUNT), []

    def visit(n):
        wait(n)
        calls.append(n)
        return [n] * (n % 3)

    bag = numbers_from(source, folder).flat_map(visit).filter(lambda n: n % 5)
    expected = [n for n in range(COUNT) for _ in range(n % 3) if n % 5]
    if sink == "list":
        assert bag.compute() == expected
    elif sink == "combine":
        sums = {key: sum(n for n in expected if n % 7 == key) for key in range(7)}
        assert dict(bag.map(lambda n: (n % 7, n)).combine(operator.add).compute()) == sums
    elif sink == "several":
        pairs, in_order = bag.frequencies(), bag.map(lambda n: [n]).fold(operator.add)
        counts, folded, negated = mr.compute(pairs, in_order, bag.map(operator.neg))
        assert (dict(counts), folded) == ({n: n % 3 for n in expected}, expected)
        assert negated == [-n for n in expected]
    else:
        kept = bag.persist()
    loans = mr.last_run().counts["loans"]
    visited = [n for n in range(COUNT) if n != 3 or not source.startswith("rows")]
    assert sorted(on_all_ranks(calls)) == visited
    if sink == "persist":
        assert kept.local() == bag.local()
    return loans


def check_jobs(folder, seed, sources=SOURCES):
    rng, loans = random.Random(seed), 0
    sinks = itertools.cycle(rng.sample(["list", "combine", "several", "persist"], 4))
    for source in rng.sample(sources, len(sources)):
        settings = {"buffer": rng.choice([300, 1 << 20]), "block": rng.choice([64, 512, 1 << 20])}
        with mr.Context(**settings, timeout=60), eager_stealing(seed, threads=rng.random() < 0.7):
            loans += check_job(source, next(sinks), folder, rng.random())
    assert loans


@pytest.mark.parametrize("seed", range(SEEDS))
@on_ranks(2, 3, 5)
def test_results_their_order_and_their_ranks_are_unchanged(inputs, seed):
    check_jobs(inputs, 10 * seed + mr.size())


@pytest.mark.parametrize("seed", range(SEEDS))
@on_ranks((2, 1, 2))
def test_stealing_between_hosts(inputs, seed):
    check_jobs(inputs, seed, SOURCES[:4])


@pytest.mark.parametrize("seed", range(SEEDS))
@on_ranks(2, 3)
def test_functions_of_batches_keep_their_order_while_types_are_unknown(inputs, seed):
    def late_values(batch):
        time.sleep(0.002 if batch["n"][0] < COUNT // 3 else 0)
        return {"n": batch["n"], "late": [n if n > 200 else None for n in batch["n"].tolist()]}

    expected = [{"n": n, "late": n if n > 200 else None} for n in range(0, COUNT, 2)]
    with mr.Context(block=128, timeout=60), eager_stealing(seed):
        rows = mr.read_csv(inputs / "rows.csv")
        for schema in None, {"n": int, "late": int}:
            table = rows.map_batches(late_values, schema=schema).filter(mr.col("n") % 2 == 0)
            assert table.compute().to_pylist() == expected


@pytest.mark.parametrize("seed", range(SEEDS))
@on_ranks(3, 4)
def test_rows_that_a_step_holds_back_are_not_taken_for_borrowed_ones(seed):
    def early_values(batch):
        return {"n": batch["n"], "early": ["x" if n < 40 else None for n in batch["n"].tolist()]}

    def visit(row):
        time.sleep(0.003 if row.n < 70 else 0.001)
        return row.n

    table = mr.from_table({"n": np.arange(COUNT)})
    for block in 256, 1 << 20:
        with mr.Context(block=block, timeout=60), eager_stealing(seed):
            even = table.filter(mr.col("n") % 2 == 0)
            assert even.to_bag().map(visit).compute() == list(range(0, COUNT, 2))
            assert mr.last_run().counts["loans"]
            typed_late = table.map_batches(early_values)
            assert typed_late.to_bag().map(visit).compute() == list(range(COUNT))


@on_ranks(3)
def test_batches_are_not_sliced_ahead_of_a_function_whose_types_are_inferred():
    def halves(batch):
        return {"half": [n / 2 if n % 50 == 1 else 0 for n in batch["n"].tolist()]}

    table = mr.from_table({"n": np.arange(600)})
    slow = table.map_batches(lambda batch: time.sleep(0.01) or batch, schema={"n": int})
    assert slow.map_batches(halves).compute().schema.types == [pa.float64()]


@on_ranks(3)
def test_a_large_scan_is_shared_without_any_function(tmp_path):
    if mr.rank() == 0:
        np.save(tmp_path / "x.npy", np.arange(4000))
    on_all_ranks([])
    read = Scan.read

    def slow_read(scan, parts):
        time.sleep(0.02 if mr.rank() == 1 else 0)
        return read(scan, parts)

    with mr.Context(block=256), eager_stealing(0), mock.patch.object(Scan, "read", slow_read):
        table = mr.read_npy(tmp_path / "x.npy", columns=["x"])
        assert table.aggregate(x=mr.sum("x")).compute() == {"x": sum(range(4000))}
        assert mr.last_run().counts["loans"]


def wait_for(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@on_ranks(3)
def test_others_take_the_work_of_a_rank_that_is_in_one_long_call(tmp_path):
    def task(n):
        (tmp_path / str(n)).touch()
        for other in range(30 if n == 0 else 0):
            wait_for(tmp_path / str(other))
        return n

    assert mr.from_sequence(range(30)).map(task).compute() == list(range(30))


@on_ranks(3)
def test_a_rank_computes_on_while_another_keeps_a_round_waiting(tmp_path):
    def records():
        if mr.rank() == 0:
            wait_for(tmp_path / "1"), wait_for(tmp_path / "2")
        yield from ((n, bytes(1 << 16)) for n in range(160))
        (tmp_path / str(mr.rank())).touch()

    with mr.Context(buffer="16MB", memory="1GB"):
        assert mr.from_local(records()).repartition(by="key").count().compute() == 480


@on_ranks(3)
def test_nothing_moves_where_a_program_can_see_the_ranks(tmp_path):
    def own_rank(n):
        time.sleep(0.002 if mr.rank() == 0 else 0)
        return mr.rank()

    numbers, expected = mr.from_sequence(range(30)), [n // 10 for n in range(30)]
    with eager_stealing(0):
        assert numbers.map(own_rank).local() == [mr.rank()] * 10
        assert numbers.map(own_rank).map_partitions(list).compute() == expected
        assert mr.from_local(range(10)).map(own_rank).compute() == expected
        stored = numbers.map(lambda n: (n, n)).repartition(by="key").checkpoint(tmp_path / "pairs")
        assert stored.map(own_rank).compute() == on_all_ranks([mr.rank()] * len(stored.local()))
        with mr.Context(balance="off"):
            assert numbers.map(own_rank).compute() == expected
    with pytest.raises(ValueError, match="balance='on': expected 'auto' or 'off'"):
        mr.Context(balance="on")


@on_ranks(3)
def test_objects_with_an_identity_are_not_replaced_by_copies():
    wait, missing, locks = dawdle(1, 90), object(), [(n, memoryview(b"")) for n in range(90)]
    with eager_stealing(0):
        marked = mr.from_sequence([0]).flat_map(lambda _: [(n, missing) for n in range(90)])
        assert marked.filter(lambda r: wait(r[0]) or r[1] is missing).count().compute() == 90
        assert mr.from_sequence(locks).map(lambda r: wait(r[0])).count().compute() == 90
        kept = mr.from_sequence(range(90)).map(lambda n: wait(n) or locks[n]).persist()
        assert kept.map(lambda r: r[0]).compute() == list(range(90))
        numbers = mr.from_sequence(range(90))
        kept = numbers.map(lambda n: wait(n) or (missing if n % 2 == 0 else n)).persist()
        assert kept.filter(lambda r: r is missing).count().compute() == 45
        assert numbers.map(lambda n: wait(n) or Unloadable(n, 0)).persist().count().compute() == 90


class Unloadable(Exception):
    def __init__(self, first, second):
        super().__init__(first + second)


class Result:
    def __init__(self, n):
        self.n = n


@on_ranks(2)
def test_shared_objects_may_move_on_their_way_to_a_file(tmp_path):
    shared = Result(0)
    results = mr.from_sequence(range(40)).map(lambda n: time.sleep((n < 20) / 200) or shared)
    with eager_stealing(0):
        for name, write in ("text", results.to_text), ("stored", results.checkpoint):
            write(tmp_path / name)
            assert mr.last_run().counts["loans"]


@on_ranks(2)
def test_output_moves_if_it_is_new_and_says_so_if_it_turns_out_to_be_shared():
    def job(borrowed_output):
        def task(n):
            time.sleep(0.005 if n < 20 else 0)
            return borrowed_output if mr.rank() == 1 and n < 20 else Result(n)

        return mr.from_sequence(range(40)).map(task).persist()

    with eager_stealing(0), warnings.catch_warnings(record=True, action="always") as caught:
        assert job(None).count().compute() == 40 and not caught
        job(Result(0))
        assert mr.rank() or "replaced by a copy" in str(caught[0].message)
        with pytest.raises(mr.TaskError, match='cannot be sent back; set balance="off"'):
            job(memoryview(b""))


def places_to_fail():
    from mrgraph.runtime.transport.frames import Inbox
    from mrgraph.runtime.transport.mailboxes import MpiMailbox

    return [
        (MpiMailbox, "send"),
        (work_stealing, "decode_message"),
        (Scan, "lend"),
        (Scan, "read_borrowed"),
        (RestoreOrder, "receive"),
        (RestoreOrder, "push"),
        (Inbox, "unpack"),
        (time, "process_time"),
    ]


@pytest.mark.parametrize("seed", range(SEEDS))
@on_ranks(2, 3, (2, 1, 2))
def test_a_rank_may_raise_at_any_point(seed):
    rng, failures = random.Random(seed), 0
    for (owner, name), call in itertools.product(places_to_fail(), [0, 3]):
        faulty, wait = rng.sample(range(mr.size()), rng.choice([1, 2])), dawdle(rng.random(), 80)
        real, calls = getattr(owner, name), itertools.count()

        def failing(*arguments, real=real, calls=calls, call=call, faulty=faulty):
            if next(calls) == call and mr.rank() in faulty:
                raise OSError("injected")
            return real(*arguments)

        def task(n, wait=wait):
            return wait(n) or (time.process_time(), n)[1]

        with mr.Context(buffer=rng.choice([200, 1 << 20]), timeout=60), eager_stealing(seed):
            with mock.patch.object(owner, name, failing):
                try:
                    outcome = mr.from_sequence(range(80)).map(task).compute()
                    assert outcome == list(range(80))
                except mr.TaskError as error:
                    assert error.rank in faulty and "injected" in error.reason
                    outcome, failures = str(error), failures + 1
            assert on_all_ranks([outcome]) == [outcome] * mr.size()
    assert failures >= 6


DYING_JOB = """
import itertools, os, sys, time
sys.path.append({support!r})
import mrgraph as mr
from mrgraph.runtime.transport.mailboxes import MpiMailbox
from mrgraph.runtime.transport.frames import Outbox
from stealing import eager_stealing

real, calls = {place}, itertools.count()
def dying(*arguments):
    if mr.rank() == 1 and next(calls) == {call}:
        {ending}
    return real(*arguments)
{place} = dying
with mr.Context(buffer=300), eager_stealing({call}):
    while True:
        mr.from_sequence(range(90)).map(lambda n: time.sleep((n < 30) / 500)).compute()
"""


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize(
    ("ranks", "place", "ending"),
    [(3, "MpiMailbox.send", "os._exit(0)"), ((2, 1), "Outbox.pack", "os.kill(os.getpid(), 9)")],
)
def test_a_rank_that_dies_at_any_point_ends_the_job(ranks, place, ending, seed):
    call, support = random.Random(seed).randrange(30), str(ROOT / "tests" / "support")
    script = DYING_JOB.format(support=support, place=place, call=call, ending=ending)
    result = run_script(script, ranks, check=False, timeout=60)
    assert result.returncode and "Traceback" not in result.stderr.partition("MPI")[0]


@pytest.mark.parametrize("ranks", [2, 3, 4, 7, 64, 1000])
def test_a_rank_has_few_neighbours_and_each_is_its_neighbour_too(ranks):
    for rank in range(ranks):
        neighbours = work_stealing.neighbours(rank, ranks)
        assert rank not in neighbours and (rank + 1) % ranks in neighbours
        assert len(neighbours) <= 2 * ranks.bit_length()
        assert all(rank in work_stealing.neighbours(other, ranks) for other in neighbours)
