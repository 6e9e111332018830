"""Tests jobs on pretended hosts, which share no memory and talk over TCP."""

import collections
import operator
import os
import random
import socket
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import mrgraph as mr
from harness import IS_OPEN_MPI, on_ranks, run_script
from mrgraph import col

# Uneven hosts, one of which has a single rank.
HOSTS = (2, 1, 2)


def bytes_received_over_the_network():
    """Collective. Returns the total for all hosts."""
    received = int(Path("/sys/class/net/eth0/statistics/rx_bytes").read_text())
    return sum(dict(mr.from_local([(socket.gethostname(), received)]).compute()).values())


def sorted_rows(table):
    return sorted(zip(*table.to_pydict().values(), strict=True), key=repr)


@on_ranks(HOSTS)
def test_the_hosts_share_no_memory_and_no_temporary_folder():
    name = socket.gethostname()
    assert mr.from_local([name]).compute() == ["node0", "node0", "node1", "node2", "node2"]
    folders = [Path("/dev/shm"), Path(tempfile.gettempdir())]
    for folder in folders:
        (folder / f"from-{name}").touch()
    before = bytes_received_over_the_network()
    assert [path.name for f in folders for path in f.glob("from-*")] == [f"from-{name}"] * 2
    mr.from_local([os.urandom(1 << 20)] * (mr.rank() == 0)).compute(root=2)
    assert bytes_received_over_the_network() - before > 1 << 20


@pytest.mark.parametrize("buffer", [4096, "8MB"])
@on_ranks(HOSTS)
def test_bags_shuffle_between_hosts(buffer):
    rng = random.Random(1)
    words = [f"w{int(rng.paretovariate(0.5)) % 2000}" for _ in range(6000)]
    counts = collections.Counter(words)
    bag = mr.from_sequence(words)
    pairs = bag.map(lambda word: (word, 1))
    with mr.Context(buffer=buffer):
        *counted, ordered, joined, large = mr.compute(
            bag.frequencies(),
            pairs.combine(operator.add, partitioner=lambda word, ranks: len(word) % ranks),
            pairs.reduce(lambda word, ones: len(ones)),
            bag.sort(),
            pairs.merge(bag.frequencies()).map(lambda pair: pair[1][1]).sum(),
            mr.from_sequence(range(5)).map(lambda n: (0, bytes([n]) * 50_000)).combine(max),
        )
    assert all(sorted(result) == sorted(counts.items()) for result in counted)
    assert ordered == sorted(words) and joined == sum(n * n for n in counts.values())
    assert large == [(0, b"\4" * 50_000)]


@pytest.mark.parametrize("strategy", ["broadcast", "hash", "sort"])
@on_ranks(HOSTS)
def test_tables_merge_between_hosts(strategy):
    rng = np.random.default_rng(2)
    left = pa.table({"k": rng.zipf(1.5, 5000) % 900, "a": np.arange(5000)})
    right = pa.table({"k": np.arange(0, 1200, 2), "b": [f"b{n}" for n in range(600)]})
    with mr.Context(buffer="16KB"):
        merged = mr.from_table(left).merge(mr.from_table(right), "k", "outer", strategy=strategy)
        result = merged.combine("b", rows=mr.count(), a=mr.max("a")).compute()
    query = 'select b, count(*), max(a) from "left" full join "right" using (k) group by b'
    assert sorted_rows(result) == sorted(duckdb.sql(query).fetchall(), key=repr)


@on_ranks(HOSTS)
def test_a_broadcast_crosses_the_network_once_for_each_host_and_is_shared_there():
    size = 8 << 20
    before = bytes_received_over_the_network()
    value = mr.broadcast(np.arange(size // 8) if mr.rank() == 3 else None, root=3).value
    assert np.array_equal(value, np.arange(size // 8))
    assert 2 * size < bytes_received_over_the_network() - before < 2.5 * size
    for line in Path("/proc/self/maps").read_text().splitlines():
        addresses, permissions, *_ = line.split()
        start, stop = (int(address, 16) for address in addresses.split("-"))
        if start <= value.ctypes.data < stop:
            is_shared = permissions.endswith("s")
    assert is_shared or socket.gethostname() == "node1"


@on_ranks(HOSTS)
def test_each_host_spills_to_its_own_folder():
    count = 8000
    pairs = mr.from_sequence(range(count)).map(lambda n: (n * 7919 % count, b"x" * 1000))
    with mr.Context(memory="1MB"):
        assert pairs.sort().map(lambda pair: pair[0]).compute() == list(range(count))
        assert mr.last_run().bytes_spilled > count * 500
        assert pairs.merge(pairs, strategy="hash").count().compute() == count
        assert mr.last_run().bytes_spilled > count * 500


@on_ranks(HOSTS)
def test_files_and_checkpoints_are_shared_by_all_hosts(tmp_path):
    table = mr.from_table({"k": np.arange(3000) % 70, "x": np.arange(3000)})
    table.to_csv(tmp_path / "csv")
    mr.read_csv(tmp_path / "csv").to_parquet(tmp_path / "parquet")
    sums = mr.read_parquet(tmp_path / "parquet").combine("k", x=mr.sum("x"))
    stored = sums.checkpoint(tmp_path / "sums")
    assert stored.merge(stored, "k").filter(col("x") == col("x_right")).count().compute() == 70
    assert mr.last_run().shuffles == 0
    assert sorted_rows(stored.compute()) == sorted(
        ((k, sum(range(k, 3000, 70))) for k in range(70)), key=repr
    )


@on_ranks(HOSTS)
def test_dask_shuffles_between_hosts():
    import dask.bag

    groups = dask.bag.from_sequence(range(300), npartitions=7).groupby(lambda n: str(n % 11))
    sizes = groups.map(lambda group: len(group[1])).compute(scheduler=mr.dask_get)
    assert sorted(sizes) == [27] * 8 + [28] * 3


@on_ranks(HOSTS)
def test_an_error_on_one_host_reaches_the_others():
    numbers = mr.from_sequence(range(5000))
    with mr.Context(buffer=4096), pytest.raises(mr.TaskError, match="on rank 2: ZeroDivision"):
        numbers.map(lambda n: (n, 1 / (n - 2500))).combine(max).compute()
    assert numbers.count().compute() == 5000


def test_a_rank_killed_in_a_shuffle_ends_the_job_and_its_checkpoint_opens(tmp_path):
    script = """
        import os
        import mrgraph as mr

        def dying(n):
            return os.kill(os.getpid(), 9) if n == 3900 else (n % 97, n)

        with mr.Context(buffer=4096):
            stored = mr.from_sequence(range(5000)).checkpoint("numbers")
            stored.map(dying).reduce(lambda key, values: sum(values)).to_text("sums")
        print("reached")
    """
    result = run_script(script, HOSTS, cwd=tmp_path, check=False, timeout=90)
    assert result.returncode and "reached" not in result.stdout
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["numbers"]
    assert mr.read_checkpoint(tmp_path / "numbers").compute() == list(range(5000))


@pytest.mark.parametrize("death", ["os._exit(0)", "os.fork() and os._exit(3); time.sleep(600)"])
def test_a_rank_that_skips_its_exit_hooks_ends_the_job_on_other_hosts(death):
    script = f"""
        import os, time
        import mrgraph as mr

        if mr.rank() == 1:
            {death}
        print("reached", mr.from_sequence(range(10)).sum().compute())
    """
    result = run_script(script, (1, 1), check=False, timeout=60)
    assert result.returncode and "reached" not in result.stdout


def test_a_program_may_skip_its_exit_hooks_once_it_has_finalized_mpi():
    script = """
        import os, time
        from mpi4py import MPI
        import mrgraph as mr

        rank, total = mr.rank(), mr.from_sequence(range(10)).sum().compute()
        MPI.Finalize()
        if rank:
            os._exit(0)
        time.sleep(1)
        print(total)
    """
    assert run_script(script, (1, 1)).stdout.split() == ["45"]


@pytest.mark.parametrize(
    ("ranks", "chosen", "at_load"),
    [(3, None, None if IS_OPEN_MPI else "none"), (3, "bistro", "bistro"), ((2, 1), None, None)],
)
def test_ucx_loses_its_memory_hooks_only_on_one_host_and_by_default(ranks, chosen, at_load):
    script = f"""
        import os, sys

        name, seen = "UCX_MEM_MMAP_HOOK_MODE", []
        if {chosen!r}:
            os.environ[name] = {chosen!r}

        def note(event, arguments):
            if event == "import" and arguments[0] == "mpi4py":
                seen.append(os.environ.get(name))

        sys.addaudithook(note)
        import mrgraph as mr

        mr.size()
        values = mr.from_local([(seen[0], os.environ.get(name))]).compute()
        if mr.rank() == 0:
            print(values)
    """
    assert run_script(script, ranks).stdout.strip() == str([(at_load, chosen)] * 3)


def test_a_host_that_gives_up_before_mpi_starts_ends_the_job():
    script = """
        import socket
        import mrgraph as mr

        try:
            assert socket.gethostname() == "node0"
            print("reached", mr.from_sequence(range(10)).sum().compute())
        except AssertionError:
            pass
    """
    result = run_script(script, (1, 1), check=False, timeout=60)
    assert result.returncode and "rank 1 exited" in result.stderr


def test_ranks_do_not_wait_forever_for_a_host_that_failed_before_the_import():
    script = """
        import socket

        assert socket.gethostname() == "node0", "this host lacks a module"
        import mrgraph as mr
        from mrgraph.runtime.launch import mpi_start

        mpi_start.OTHER_HOSTS_SECONDS = 2
        print("reached", mr.size())
    """
    result = run_script(script, (1, 1), check=False, timeout=60)
    assert result.returncode and "reached" not in result.stdout
    assert "this host lacks a module" in result.stderr
