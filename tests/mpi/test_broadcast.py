"""Tests broadcast values, and the shared-memory windows that hold them."""

import gc
import sys
import threading
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest

import mrgraph as mr
from harness import on_ranks, run_script
from mrgraph.runtime.transport.connect import simulate_hosts

LAYOUTS = [(0, 0, 0, 0, 0), (0, 1, 1, 0, 1), (0, 1, 2, 3, 4), (0, 0, 0, 1, 2)]


def window_count():
    from mrgraph.runtime.transport import groups

    return len(groups.world_group().hosts.windows)


def free_unused_windows():
    """Makes a collective call, at which the ranks free the windows that none of them uses."""
    gc.collect()
    assert mr.from_sequence([1]).compute() == [1]


@on_ranks(1, 2, 5)
def test_every_rank_gets_the_roots_value():
    big = np.arange(400_000).reshape(-1, 4)
    value = {"big": big, "small": np.ones(3), "table": pa.table({"a": big[:, 0]}), "f": lambda: 7}
    for hosts in LAYOUTS[: mr.size()]:
        with simulate_hosts(hosts[: mr.size()]):
            for root in {0, mr.size() // 2, mr.size() - 1}:
                received = mr.broadcast(value if mr.rank() == root else None, root=root).value
                assert (received["big"] == big).all() and received["table"] == value["table"]
                assert received["f"]() == 7
                assert not received["big"].flags.writeable and not received["small"].flags.writeable
                assert mr.broadcast(mr.rank(), root).value == root
            strided = mr.broadcast(big[::2, 1]).value
            assert (strided == big[::2, 1]).all() and not strided.flags.writeable


@on_ranks(3)
def test_a_window_lasts_as_long_as_any_ranks_view():
    free_unused_windows()
    before = window_count()
    view = mr.broadcast(np.arange(500_000)).value[-5:]
    if mr.rank() != 1:
        del view
    for _ in range(3):
        assert mr.broadcast(np.zeros(500_000)).value.sum() == 0
    free_unused_windows()
    assert window_count() == before + 1
    if mr.rank() == 1:
        assert view.tolist() == list(range(499_995, 500_000))
        del view
    free_unused_windows()
    assert window_count() == before


@on_ranks(3)
def test_private_copies_are_used_when_shared_memory_is_short():
    free_unused_windows()
    before = window_count()
    with mock.patch("mrgraph.runtime.transport.windows.available_bytes", lambda: 1e12 * mr.rank()):
        handle = mr.broadcast(np.arange(500_000), root=2)
    assert window_count() == before and handle.value[-1] == 499_999


@on_ranks(1, 3)
def test_a_bad_broadcast_raises_on_every_rank():
    with pytest.raises(TypeError, match="pickle"):
        mr.broadcast(threading.Lock() if mr.rank() == 0 else None)
    with pytest.raises(ValueError, match="root must be"):
        mr.broadcast(1, root=mr.size())
    with pytest.raises(mr.TaskError, match="broadcast is collective"):
        mr.from_sequence([1]).map(mr.broadcast).compute()
    handle = mr.broadcast({1: "a"})
    assert mr.from_sequence([1]).map(lambda k: handle.value[k]).compute() == ["a"]


def proportional_set_size():
    lines = Path("/proc/self/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith("Pss:"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@on_ranks(5)
def test_a_host_holds_about_one_copy():
    size = 80 << 20
    free_unused_windows()
    before = proportional_set_size()
    handle = mr.broadcast(np.ones(size // 8) if mr.rank() == 0 else None)
    assert handle.value.sum() == size // 8
    free_unused_windows()
    assert sum(mr.from_local([proportional_set_size() - before]).compute()) < 1.3 * size


def test_a_view_outlives_the_context():
    script = """
        import numpy as np
        import mrgraph as mr
        from mpi4py import MPI

        with mr.Context():
            view = mr.broadcast(np.ones(1_000_000)).value
        print(int(view.sum()))
        MPI.Finalize()
    """
    assert run_script(script, ranks=2).stdout.count("1000000") == 2
