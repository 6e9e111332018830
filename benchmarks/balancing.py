"""Times jobs whose work is uneven, or counts the messages that balancing them takes.

    mpiexec -n 4 python balancing.py [JOB...]
    mpiexec -n 64 python balancing.py messages

The work is `time.sleep`, so more ranks than cores are timed fairly. Each job has two seconds of
work for each rank, which is its ideal time, and checks its result. The table gives a run's time
divided by the ideal.
"""

import gzip
import math
import operator
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from inputs import SCALE
from processes import print_table

import mrgraph as mr

IDEAL_SECONDS = 2.0


def costs_of(weights):
    return (np.array(weights, float) * (IDEAL_SECONDS * mr.size() / sum(weights))).tolist()


def slow_stretch(count, start, stop, share=0.95):
    """Returns a function of the numbers below `count`, of which a stretch has most of the work."""
    slow, fast = share / (stop - start), (1 - share) / (count - stop + start)
    return sleeping(costs_of([slow if start <= n < stop else fast for n in range(count)]))


def sleeping(costs):
    def work(n):
        if costs[n]:
            time.sleep(costs[n])
        return n

    return work


def written(path, write):
    """Collective. Rank 0 writes the file."""
    if mr.rank() == 0:
        write(path)
    return mr.broadcast(path).value


def lines(count):
    return "".join(f"{n:>100}\n" for n in range(count)).encode()


def slow_front(folder):
    return mr.from_sequence(range(400)).map(slow_stretch(400, 0, 80)), range(400)


def sudden_stretch(folder):
    """Nearly all records take no time, so nothing warns of the slow ones."""
    work = slow_stretch(200_000, 70_000, 70_200, share=1)
    return mr.from_sequence(range(200_000)).map(work), range(200_000)


def long_first_task(folder):
    work = sleeping(costs_of([1.6 * 400 / (IDEAL_SECONDS * mr.size() - 1.6), *[1] * 400]))
    return mr.from_sequence(range(401)).map(work), range(401)


def heavy_tail(folder):
    weights = [min((200 / (n + 0.5)) ** 0.9, 50) for n in range(200)]
    random.Random(0).shuffle(weights)
    work = sleeping(costs_of(weights))
    written(folder, lambda _: [(folder / f"{n:03}").write_text("x") for n in range(200)])
    pairs = mr.read_files(folder).map(lambda path: (0, work(int(path[-3:]))))
    return pairs.combine(operator.add), [(0, sum(range(200)))]


def text_file(folder):
    path = written(folder / "a.txt", lambda path: path.write_bytes(lines(2000)))
    return mr.read_text(path).map(int).map(slow_stretch(2000, 600, 900)), range(2000)


def gzipped_file(folder):
    path = written(folder / "a.gz", lambda path: path.write_bytes(gzip.compress(lines(2000))))
    work = slow_stretch(2000, 1500, 2000)
    return mr.read_text(path).map(lambda line: work(int(line))), range(2000)


def table_batches(folder):
    path = written(
        folder / "a.parquet", lambda path: pq.write_table(pa.table({"n": range(4000)}), path)
    )
    work = slow_stretch(4000, 0, 800)
    table = mr.read_parquet(path).map_batches(
        lambda batch: {"n": [work(n) for n in batch["n"]]}, schema={"n": int}
    )
    return table.to_bag().map(lambda row: row.n), range(4000)


def one_record_expanded(folder):
    return mr.from_sequence([400]).flat_map(range).map(slow_stretch(400, 0, 200)), range(400)


def stalls_before_a_shuffle(folder):
    """Each rank stalls once, at another point of its 32 MB."""

    def records():
        for n in range(1600):
            time.sleep(IDEAL_SECONDS) if n == 1600 * mr.rank() // mr.size() else None
            yield n % 100, bytes(20_000)

    sizes = mr.from_local(records()).repartition(by="key").map(lambda pair: (0, len(pair[1])))
    return sizes.combine(operator.add), [(0, 32_000_000 * mr.size())]


# This says where each job's work is.
JOBS = {
    slow_front: "in the first fifth of 400 tasks",
    sudden_stretch: "in 200 consecutive tasks among 200,000 instant ones",
    long_first_task: "in one task of 1.6 seconds, and 400 short ones",
    heavy_tail: "in 200 files whose costs have a heavy tail",
    text_file: "in one stretch of a text file",
    gzipped_file: "in the last quarter of a gzipped file",
    table_batches: "in the first fifth of a Parquet row group, under `map_batches`",
    one_record_expanded: "in the output of one call of `flat_map`",
    stalls_before_a_shuffle: "in one stall of each rank in turn, ahead of a shuffle of 128 MB",
}


def timed(job, balance):
    with tempfile.TemporaryDirectory(dir=".") as own_folder, mr.Context(balance=balance):
        collection, expected = job(Path(mr.broadcast(own_folder).value).absolute())
        mr.broadcast(None)
        start = time.perf_counter()
        result = collection.compute()
        seconds = time.perf_counter() - start
    assert result == list(expected), job.__name__
    return f"{seconds / IDEAL_SECONDS:.2f}"


def messages(tasks_per_rank, seconds_per_rank):
    """The first fifth of the tasks have all the work."""
    from mrgraph.runtime.transport.channel import MpiChannel
    from mrgraph.runtime.transport.mailboxes import MpiMailbox

    count, cost = tasks_per_rank * mr.size(), 5 * seconds_per_rank / tasks_per_rank
    send, start_round, sent, rounds = MpiMailbox.send, MpiChannel._round, [], []
    MpiMailbox.send = lambda box, *rest: sent.append(sum(map(len, rest[2]))) or send(box, *rest)
    MpiChannel._round = lambda channel: rounds.append(1) or start_round(channel)
    bag = mr.from_sequence(range(count)).map(lambda n: time.sleep(cost) if 5 * n < count else None)
    assert bag.count().compute() == count
    MpiMailbox.send, MpiChannel._round = send, start_round
    seconds, by_rank = mr.last_run().seconds, mr.from_local([(len(sent), sum(sent))]).compute()
    counts, sizes = zip(*by_rank, strict=True)
    times = f"{seconds_per_rank:g} s", f"{seconds:.1f} s"
    return f"{count:,}", *times, round(np.mean(counts)), max(counts), f"{max(sizes):,}", len(rounds)


def main(names):
    mr.read_text(__file__).groupby(len).count().compute()  # This loads the modules.
    if names == ["messages"]:
        titles = [
            "tasks",
            "ideal",
            "time",
            "messages of a rank: mean",
            "most",
            "most bytes",
            "rounds",
        ]
        sizes = (200, 16), (2000, 16), (20000, 16), (20000, 64)
        rows = [messages(math.ceil(tasks * SCALE), seconds * SCALE) for tasks, seconds in sizes]
    else:
        titles = ["where the work is", "[balanced](balancing.md)", '`balance="off"`']
        jobs = [job for job in JOBS if job.__name__ in names or not names]
        rows = [(JOBS[job], timed(job, "auto"), timed(job, "off")) for job in jobs]
    if mr.rank() == 0:
        print_table(titles, rows)


if __name__ == "__main__":
    main(sys.argv[1:])
