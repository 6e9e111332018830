"""Queues of jobs run on several ranks."""

import pytest
from queued_jobs import Clock, job, names, path as path

import mrgraph as mr
from harness import on_ranks


def scans():
    return mr.last_run().counts["scans"]


@on_ranks(2, 3)
def test_the_clock_of_rank_0_decides():
    clock = Clock()
    queue = mr.JobQueue(weights=(0, 1), clock=clock)
    queue.submit(job("a"), deadline=100)
    clock.now = 9 if mr.rank() == 0 else 1e6
    queue.submit(job("b"), deadline=1)
    clock.now += 1
    assert names(queue.run()) == "ba"


@on_ranks(1, 3)
def test_jobs_on_one_input_share_its_scan(path):
    queue = mr.JobQueue(weights=(1, 0))
    first = queue.submit(mr.read_text(path).map(int), fee=9, size=1)
    other = queue.submit(job("x"), fee=5, size=1)
    last = queue.submit(mr.read_text(path).map(len), fee=1, size=1)
    assert queue.run() == [first, last, other]
    assert (first.result(), last.result()) == (list(range(100)), [1] * 10 + [2] * 90)
    for fn in (int, len, float):
        queue.submit(mr.read_text(path).map(fn))
    assert len(queue.run()) == 3
    assert (scans(), len(mr.last_run().rows_by_rank("Gather"))) == (1, 3)


@on_ranks(1, 2)
def test_only_jobs_that_fit_the_memory_are_admitted(path):
    with mr.Context(memory="10MB"):
        queue, lines = mr.JobQueue(weights=(1, 0)), mr.read_text(path)
        a, b, c, d = (
            queue.submit(lines, fee=fee, memory=memory)
            for fee, memory in [(4, "6MB"), (3, "1GB"), (2, "5MB"), (1, "4MB")]
        )
        assert queue.run() == [a, d, b, c]
        assert len(b.result()) == 100


@on_ranks(1, 3)
def test_a_failed_job_does_not_affect_the_others(path):
    queue, numbers = mr.JobQueue(), mr.read_text(path).map(int)
    good = [queue.submit(numbers.map(lambda n, k=k: n * k)) for k in range(2)]
    divided = queue.submit(numbers.map(lambda n: 1 / (n - 99)))
    unplanned = queue.submit(mr.ShuffleSpace(a=numbers).reduce(print, "a", shape={"a": 9}))
    good.append(queue.submit(numbers.map(lambda n: n * 2)))
    once = queue.submit(mr.concat([numbers, mr.from_local(iter([-1]))]))
    assert len(queue.run()) == 6
    assert [job.result() for job in good] == [[n * k for n in range(100)] for k in range(3)]
    assert once.result() == [*range(100), *[-1] * mr.size()]
    with pytest.raises(mr.TaskError, match="ZeroDivisionError"):
        divided.result()
    with pytest.raises(ValueError, match="needs 9 ranks"):
        unplanned.result()
