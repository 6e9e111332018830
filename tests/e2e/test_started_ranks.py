"""Tests `Context(ranks=)`, with which a plain process or a notebook starts its own ranks."""

import contextlib
import enum
import gc
import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from unittest import mock

import cloudpickle
import numpy as np
import psutil
import pytest

import mrgraph as mr
from harness import ENVIRONMENT, run_script, start, wait_until
from mrgraph.driver.current import open_engines


@pytest.fixture(scope="module")
def three_ranks():
    """Starts three ranks for the whole module, without leaving their context current."""
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    with mock.patch.dict(os.environ, ENVIRONMENT), mr.Context(ranks=3, buffer="64KB"):
        engine = open_engines.pop()
        yield engine
        open_engines.append(engine)


@pytest.fixture
def ranks(three_ranks):
    """Makes the three started ranks the current context for one test."""
    open_engines.append(three_ranks)
    yield
    open_engines.remove(three_ranks)


def on_each_rank(fn):
    return mr.from_sequence(range(mr.size())).map(lambda _: fn()).compute()


def stored_object_counts():
    return on_each_rank(lambda: len(sys.modules["mrgraph.driver.serve"]._objects_by_id))


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def test_graphs_run_on_the_ranks(ranks, tmp_path, monkeypatch):
    assert (mr.rank(), mr.size()) == (0, 3)
    assert on_each_rank(lambda: (mr.rank(), mr.size())) == [(0, 3), (1, 3), (2, 3)]
    table = mr.from_table({"a": np.arange(3_000_000)}).filter(mr.col("a") % 1_000_000 == 0)
    assert table.sort("a", descending=True).compute(root=2)["a"].to_pylist() == [2e6, 1e6, 0]
    assert mr.last_run().ranks == 3 and mr.last_run().bytes_sent
    assert table.explain() == table.explain(ranks=3)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "written_late.py").write_text("def shout(x): return f'{x}!'")
    mr.from_sequence("ab").map(__import__("written_late").shout).to_text("out")
    assert mr.read_text("out").compute() == ["a!", "b!"]
    queue = mr.JobQueue()
    job = queue.submit(table.count())
    queue.run()
    assert job.result() == 3


def test_the_parents_local_data_is_not_duplicated_across_ranks(ranks):
    once = mr.from_local(iter(range(5)))
    assert mr.concat([once, once]).local() == [*range(5)] * 2
    with pytest.raises(ValueError, match="used up"):
        once.compute()
    assert mr.from_local_table({"a": np.arange(5)}).count().compute() == 5


def test_deep_graphs_are_sent(ranks):
    bag, total = mr.from_sequence([0]), mr.col("a")
    for _ in range(1200):
        bag, total = bag.map(abs), total + 1
    assert bag.compute() == [0]
    assert mr.from_table({"a": [1]}).assign(a=total).compute()["a"].to_pylist() == [1201]


def test_classes_keep_their_identity(ranks, tmp_path):
    for _ in range(2):

        class Side(enum.Enum):
            LEFT = 0

        @dataclass(frozen=True)
        class Point:
            x: int
            side: Side = Side.LEFT

        method = Point.__eq__
        points = mr.from_sequence(range(6)).map(lambda x, make=Point: make(x % 2)).persist()
        groups = points.groupby(lambda p: p).map(lambda g, cls=Point: (g[0], type(g[1][-1]) is cls))
        assert dict(groups.compute()) == {Point(0): True, Point(1): True}
        assert Point.__eq__ is method
    assert points.checkpoint(tmp_path / "points").take(1) == [Point(0)]


def test_persisted_data_stays_until_dropped(ranks):
    def by_parity(key, ranks):
        return key % 2

    before = stored_object_counts()
    pairs = mr.from_sequence(range(9)).map(lambda x: (x % 3, os.urandom(4)))
    persisted = pairs.repartition(partitioner=by_parity).persist()
    assert persisted.compute() == persisted.compute()
    assert sorted(persisted.reduce(lambda _, v: len(v), partitioner=by_parity).compute()) == [
        (key, 3) for key in range(3)
    ]
    assert mr.last_run().shuffles == 0
    assert stored_object_counts() == [count + 1 for count in before]
    with mr.Context(), pytest.raises(mr.TaskError, match="other ranks"):
        persisted.compute()
    with mr.Context():
        elsewhere = pairs.persist()
    with pytest.raises(ValueError, match="other ranks"):
        elsewhere.compute()
    persisted.unpersist()
    gc.collect()  # The tracebacks above refer to the persisted Bag.
    assert stored_object_counts() == before
    with pytest.raises(ValueError, match="unpersisted"):
        persisted.compute()


def test_a_broadcast_value_is_sent_once(ranks):
    before = stored_object_counts()
    handle = mr.broadcast(np.arange(500_000))
    addresses = [on_each_rank(lambda h=handle: h.value.ctypes.data) for _ in range(2)]
    assert addresses[0] == addresses[1]
    assert handle.value[-1] == 499_999 and not handle.value.flags.writeable
    del handle
    assert stored_object_counts() == before


def test_the_ranks_survive_errors(ranks):
    persisted = mr.from_sequence([1, 0, 2]).persist()
    with pytest.raises(mr.TaskError, match=r"test_started_ranks.py:\d+\) failed on rank 1") as info:
        persisted.map(lambda x: 1 / x).sort().persist()
    assert isinstance(info.value.__cause__, ZeroDivisionError)
    with pytest.raises(mr.TaskError, match="SystemExit"):
        persisted.map(lambda x: x or sys.exit(3)).compute()
    with pytest.raises(FileNotFoundError):
        mr.read_text("/no/such/file").compute()
    with pytest.raises(TypeError, match="cannot be sent to the ranks"):
        persisted.map(lambda x, lock=threading.Lock(): x).compute()  # noqa: B008
    assert persisted.compute() == [1, 0, 2]


def test_an_interrupt_at_any_moment_cancels_only_the_run(ranks, tmp_path):
    persisted = mr.from_sequence(range(3)).persist()
    endless = persisted.flat_map(lambda x: range(10**12) if x else [time.sleep(600)]).repartition()
    for delay in (0.001, 0.003, 0.01, 0.03, 0.3):
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
            endless.map(str).to_text(tmp_path / "out")
        assert persisted.compute() == [0, 1, 2] and not os.listdir(tmp_path)


def test_no_rank_listens_on_a_port(ranks):
    """Ranks may inherit the launcher's control socket, from which they never read."""

    def ports(process):
        return {c.laddr for c in process.net_connections() if c.status == "LISTEN"}

    assert not ports(psutil.Process())
    for rank in map(psutil.Process, on_each_rank(os.getpid)):
        assert ports(rank) <= ports(rank.parent())


def test_wrong_arguments_are_refused():
    for options in {"ranks": 0}, {"ranks": 10**6}, {"ranks": 2, "comm": object()}:
        with pytest.raises(ValueError, match="ranks"):
            mr.Context(**options)
    script = """
        import pytest
        import mrgraph as mr

        pytest.raises(ValueError, mr.Context, ranks=3).match("already runs on 2 ranks")
        with mr.Context(ranks=2):
            assert mr.from_local([mr.rank()]).compute() == [0, 1]
    """
    run_script(script, ranks=2)


def test_a_killed_rank_ends_the_context():
    script = """
        import os, signal, psutil, pytest
        import mrgraph as mr

        with mr.Context(ranks=2):
            bag = mr.from_sequence([0, 1])
            with pytest.raises(mr.CollectiveError, match="a rank died"):
                bag.map(lambda x: x and os.kill(os.getpid(), signal.SIGKILL)).compute()
            pytest.raises(mr.CollectiveError, bag.compute).match("ranks are gone")
        assert not psutil.Process().children() and bag.compute() == [0, 1]
    """
    run_script(script)


def test_a_killed_parent_leaves_no_process(tmp_path):
    script = """if True:
        import mrgraph as mr

        def hold_the_interpreter_lock(_):
            print("busy\\n", end="")
            return sum(range(10**15))

        mr.Context(ranks=2)
        mr.from_sequence([0, 1]).map(hold_the_interpreter_lock).compute()
    """
    with start(["-c", script], stdout=subprocess.PIPE) as parent:
        try:
            assert all("busy" in parent.stdout.readline() for _ in range(2))
            descendants = psutil.Process(parent.pid).children(recursive=True)
        finally:
            parent.kill()
    assert len(descendants) >= 4
    wait_until(lambda: all(map(is_gone, descendants)))


def test_in_a_jupyter_kernel(tmp_path):
    from jupyter_client import KernelManager

    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    environment = os.environ | ENVIRONMENT
    del environment["PYTEST_CURRENT_TEST"]  # If it is set, the kernel captures no child's output.
    manager.start_kernel(env=environment, cwd=tmp_path)
    client = manager.blocking_client()

    def cell(code, interrupt_on=None):
        outputs = []

        def show(message):
            outputs.append(message["content"].get("text", ""))
            if interrupt_on and interrupt_on in outputs[-1]:
                manager.interrupt_kernel()

        reply = client.execute_interactive(code, output_hook=show, timeout=120, stop_on_error=False)
        return reply["content"].get("ename") or "".join(outputs).strip()

    try:
        client.start_channels()
        client.wait_for_ready(120)
        cell("import time, dataclasses, mrgraph as mr; mr.Context(ranks=2)")
        cell("@dataclasses.dataclass(frozen=True)\nclass P:\n    x: int")
        cell("kept = mr.from_sequence([0, 1]).map(P).persist()")
        assert cell("kept.map(lambda p: 1 / p.x).compute()") == "TaskError"
        waiting = "kept.map(lambda p: p.x and (print('asleep'), time.sleep(600))).compute()"
        assert cell(waiting, interrupt_on="asleep") == "KeyboardInterrupt"
        assert cell("print(kept.sort(key=lambda p: -p.x).compute() == [P(1), P(0)])") == "True"
        descendants = psutil.Process(manager.provisioner.pid).children(recursive=True)
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
    assert len(descendants) >= 4
    wait_until(lambda: all(map(is_gone, descendants)))
