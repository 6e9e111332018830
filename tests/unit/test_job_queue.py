"""The order in which a queue picks jobs, and what it refuses."""

import math
import random
import statistics

import pytest
from queued_jobs import Clock, job, names, path as path

import mrgraph as mr


def test_priorities_match_a_worked_example():
    clock = Clock()
    queue = mr.JobQueue(weights=(0.25, 0.75), clock=clock)
    a = queue.submit(job("a"), fee=10, size=10, deadline=5)
    clock.now = 4
    b = queue.submit(job("b"), fee=40, size=20, deadline=8)
    c = queue.submit(job("c"), fee=90, size=30)
    clock.now = 10
    assert queue.run() == [a, b, c]
    # The densities are 1, 2 and 3. The urgencies are 10 / 1, 6 / 3 and 0 (mean 4, variance 56 / 3).
    assert a.priority == pytest.approx(0.25 * -math.sqrt(3 / 2) + 0.75 * 6 / math.sqrt(56 / 3))
    # With two jobs, the z-scores are 1 and -1. With one job, the z-score is 0.
    assert (b.priority, c.priority) == pytest.approx((-0.25 + 0.75, 0))


def test_priorities_are_recomputed_before_each_pick():
    def z_scores(values):
        deviation = statistics.pstdev(values)
        return [(v - statistics.mean(values)) / deviation if deviation else 0 for v in values]

    rng = random.Random(1)
    for _ in range(10):
        clock, weight, terms = Clock(), rng.random(), {}
        queue = mr.JobQueue((weight, 1 - weight), clock=clock)

        def take_time(name, clock=clock):
            clock.now += 7
            return name

        for name in "abcdef":
            fee, size, deadline = rng.uniform(0, 9), rng.uniform(1, 9), rng.uniform(0, 60)
            queue.submit(job(name).map(take_time), fee=fee, size=size, deadline=deadline)
            terms[name] = fee / size, clock.now, clock.now + deadline
            clock.now += rng.uniform(0, 5)
        now = clock.now
        for done in queue.run():
            density = z_scores([value for value, _, _ in terms.values()])
            urgency = z_scores(
                [(now - at) / (1 + max(due - now, 0)) for _, at, due in terms.values()]
            )
            scores = [weight * d + (1 - weight) * u for d, u in zip(density, urgency, strict=True)]
            best, name = max(zip(scores, terms, strict=True))
            assert (done.result(), done.priority) == ([name], pytest.approx(best))
            del terms[name]
            now += 7


def test_equal_jobs_run_in_the_order_submitted():
    queue = mr.JobQueue()
    for name, size in zip("abc", (3, 1, 7), strict=True):
        queue.submit(job(name), fee=size / 10, size=size)
    done = queue.run()
    assert (names(done), [job.priority for job in done]) == ("abc", [0, 0, 0])
    assert queue.run() == []


def test_the_planner_estimates_sizes(path):
    large = path.with_name("large.txt")
    large.write_text(path.read_text() * 50)
    queue = mr.JobQueue(weights=(1, 0))
    jobs = [queue.submit(mr.read_text(file), fee=1) for file in (large, path)]
    assert queue.run() == jobs[::-1]


def test_the_planner_estimates_memory(path):
    path.write_text(f"{'x' * 99}\n" * 7000)
    for memory, together in [("1MB", 1), ("10MB", 2)]:
        with mr.Context(memory=memory):
            queue = mr.JobQueue()
            for fn in (str.upper, str.lower):
                queue.submit(mr.read_text(path).map(fn))
            queue.run()
            assert len(mr.last_run().rows_by_rank("Gather")) == together


def test_an_interrupt_leaves_the_jobs_waiting():
    interrupts = [KeyboardInterrupt]

    def interrupt_once(name):
        if interrupts:
            raise interrupts.pop()
        return name

    queue = mr.JobQueue()
    first, second = queue.submit(job("a")), queue.submit(job("b").map(interrupt_once))
    with pytest.raises(KeyboardInterrupt):
        queue.run()
    with pytest.raises(RuntimeError, match=r"waiting: run\(\)"):
        second.result()
    assert (first.result(), names(queue.run())) == (["a"], "b")


@pytest.mark.parametrize("weights", [(0.5, 0.6), (1,), (1.5, -0.5), (math.nan, 1), (0.5, 0.5, 0)])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="weight"):
        mr.JobQueue(weights)


@pytest.mark.parametrize(
    ("name", "value"),
    [("fee", -1), ("fee", "1"), ("deadline", math.nan), ("size", 0), ("memory", "lots")],
)
def test_invalid_submit_options_are_refused(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        mr.JobQueue().submit(job("a"), **{name: value})


def test_only_lazy_objects_can_be_submitted():
    with pytest.raises(TypeError, match="not list"):
        mr.JobQueue().submit([1])
