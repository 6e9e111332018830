"""Shows that each setting has its effect, as an argument of `Context` and as a variable.

It runs on two ranks, and prints a JSON object with null or a traceback for each setting.
"""

import contextlib
import json
import os
import time
import traceback
from pathlib import Path
from unittest import mock

import numpy as np

import mrgraph as mr


def as_argument(name, value, **others):
    return mr.Context(**{name: value}, **others)


@contextlib.contextmanager
def as_variable(name, value, **others):
    with mock.patch.dict(os.environ, {f"MRGRAPH_{name.upper()}": str(value)}), mr.Context(**others):
        yield


def persisted_numbers():
    return mr.from_table({"n": np.arange(30_000)}).select(n=mr.col("n") + 1).persist()


def bytes_sent_by_a_combine(context):
    with context:
        keys = mr.from_table({"k": np.arange(20_000) % 1000})
        assert keys.combine("k", n=mr.count()).count().compute() == 1000
        return mr.last_run().bytes_sent


def memory(given):
    for size, spills in ("64KB", True), (65536, True), ("0.5 GiB", False):
        with given("memory", size):
            persisted_numbers()
            assert bool(mr.last_run().bytes_spilled) == spills, size


def spill_dir(given):
    """Spill files have no names, so they show only among the open files of the process."""
    folder = Path(f"spill-{given.__name__}").resolve()
    folder.mkdir(exist_ok=True)
    with given("spill_dir", folder, memory="64KB"):
        kept = persisted_numbers()
        assert folder in [link.resolve().parent for link in Path("/proc/self/fd").iterdir()]
        kept.unpersist()


def buffer(given):
    small, large = (bytes_sent_by_a_combine(given("buffer", size)) for size in ("8KB", "8MB"))
    assert small > 2 * large


def combiner(given):
    def sent(mode, buffer):
        return bytes_sent_by_a_combine(given("combiner", mode, buffer=buffer))

    assert sent("off", "8MB") > 2 * sent("pipeline", "8MB")
    assert sent("pipeline", "8KB") > 2 * sent("naive", "8KB")


def block(given):
    mr.from_sequence([1.5] * 10_000).to_text("numbers", overwrite=True)

    def largest_batch(size):
        with given("block", size):
            numbers = mr.read_numbers("numbers", columns=["x"])
            sizes = numbers.map_batches(lambda batch: {"rows": [len(batch["x"])]})
            return sizes.aggregate(most=mr.max("rows")).compute()["most"]

    assert 2 * largest_batch("1KB") < largest_batch("1MB")


def garbage(given):
    """No public figure shows the holes among values, so a refusal shows that the size is read."""
    for size in 0, "1MB":
        with given("garbage", size):
            pairs = mr.from_sequence([(n % 2, "x") for n in range(40)])
            assert dict(pairs.combine(lambda a, b: a + b).compute()) == {0: "x" * 20, 1: "x" * 20}
    with contextlib.suppress(ValueError), given("garbage", "plenty"):
        raise AssertionError("a size that means nothing was taken")


def compile(given):
    for mode, is_compiled in ("always", True), ("off", False):
        with given("compile", mode):
            assert mr.from_sequence(range(100)).map(lambda n: 2 * n).sum().compute() == 9900
            assert [function.compiled for function in mr.last_run().functions] == [is_compiled]


def balance(given):
    """Only the first rank's share is slow, and each record tells which rank worked on it."""
    rank = mr.rank()

    def work(number):
        time.sleep(0.02 if number < 50 else 0)
        return rank

    for mode, workers in ("auto", {0, 1}), ("off", {0}):
        with given("balance", mode):
            assert set(mr.from_sequence(range(100)).map(work).compute()[:50]) == workers


CHECKS = [memory, spill_dir, buffer, combiner, block, garbage, compile, balance]

if __name__ == "__main__":
    failures = dict.fromkeys(check.__name__ for check in CHECKS)
    for check in CHECKS:
        for given in as_argument, as_variable:
            try:
                check(given)
            except Exception:
                failures[check.__name__] = f"{given.__name__}:\n{traceback.format_exc()}"
    if mr.rank() == 0:
        print(json.dumps(failures))
