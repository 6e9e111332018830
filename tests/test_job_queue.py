import math
import random
import statistics

import pytest

import mrgraph as mr
from harness import on_ranks


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def job(name):
    return mr.from_sequence([name])


def names(jobs):
    return "".join(job.result()[0] for job in jobs)


def scans():
    return mr.last_run().counts["scans"]


@pytest.fixture
def path(tmp_path):
    (tmp_path / "numbers.txt").write_text("".join(f"{n}\n" for n in range(100)))
    return tmp_path / "numbers.txt"


def test_priorities_worked_out_on_paper():
    clock = Clock()
    queue = mr.JobQueue(weights=(0.25, 0.75), clock=clock)
    a = queue.submit(job("a"), fee=10, size=10, deadline=5)
    clock.now = 4
    b = queue.submit(job("b"), fee=40, size=20, deadline=8)
    c = queue.submit(job("c"), fee=90, size=30)
    clock.now = 10
    assert queue.run() == [a, b, c]
    # Densities 1, 2, 3. Urgencies 10 / 1, 6 / 3 and 0: mean 4, variance 56 / 3.
    assert a.priority == pytest.approx(0.25 * -math.sqrt(3 / 2) + 0.75 * 6 / math.sqrt(56 / 3))
    # Of two jobs, one scores 1 and the other -1; a job alone scores 0.
    assert (b.priority, c.priority) == pytest.approx((-0.25 + 0.75, 0))


def test_priorities_are_worked_out_again_before_each_pick():
    def z(values):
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
            density = z([value for value, _, _ in terms.values()])
            urgency = z([(now - at) / (1 + max(due - now, 0)) for _, at, due in terms.values()])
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


def test_the_planner_estimates_memory(path):
    path.write_text(f"{'x' * 99}\n" * 7000)
    for memory, together in [("1MB", 1), ("10MB", 2)]:
        with mr.Context(memory=memory):
            queue = mr.JobQueue()
            for fn in (str.upper, str.lower):
                queue.submit(mr.read_text(path).map(fn))
            queue.run()
            assert len(mr.last_run().rows_by_rank("Gather")) == together


@on_ranks(1, 3)
def test_a_failed_job_fails_alone(path):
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
def test_bad_terms(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        mr.JobQueue().submit(job("a"), **{name: value})


def test_only_lazy_things_are_jobs():
    with pytest.raises(TypeError, match="not list"):
        mr.JobQueue().submit([1])
