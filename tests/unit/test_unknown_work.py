"""A prediction that leaves out a Python function names the function in place of a time."""

import functools
import operator
import re

import dask
import pytest
from drawn_jobs import page_of, text_of

import mrgraph as mr

PAIRS = mr.from_sequence([(1, 2), (1, 3)])
TABLE = mr.from_table({"k": [1, 1], "x": [2, 3]})


def slow(*values):
    return values[0]


def records():
    yield 1


def steps(text):
    return re.findall(r"^superstep \d+: (.*)", text, re.MULTILINE)


JOBS = {
    "map": lambda: PAIRS.map(slow),
    "partial": lambda: PAIRS.filter(functools.partial(slow, 1)),
    "try_map": lambda: PAIRS.try_map(slow)[0],
    "map_partitions": lambda: PAIRS.map_partitions(slow),
    "map_batches": lambda: TABLE.map_batches(slow),
    "combine": lambda: PAIRS.combine(slow),
    "reduce": lambda: PAIRS.reduce(slow),
    "table reduce": lambda: TABLE.reduce("k", slow),
    "aggregate": lambda: TABLE.combine("k", x=mr.Aggregate("x", slow, slow)),
    "max": lambda: PAIRS.max(key=slow),
    "sort": lambda: PAIRS.sort(key=slow),
    "partitioner": lambda: PAIRS.combine(operator.add, partitioner=slow),
    "merge partitioner": lambda: PAIRS.merge(PAIRS, partitioner=slow),
    "general merge": lambda: mr.merge(PAIRS, PAIRS, slow),
    "space": lambda: mr.ShuffleSpace(a=PAIRS, b=PAIRS).reduce(slow, "a", "b"),
}


@pytest.mark.parametrize("job", JOBS)
def test_a_plan_names_the_function(job):
    text = JOBS[job]().explain(ranks=3)
    assert text.partition("\n")[0].endswith("on 3 ranks, time depends on slow")
    unknown = [step for step in steps(text) if "predicted" not in step]
    assert unknown and all(re.fullmatch(r"h = .*B, time depends on slow", s) for s in unknown)


def test_generators_and_dask_tasks_are_unknown_too():
    assert "time depends on records" in mr.from_local(records()).explain()
    assert "time depends on slow" in mr.visualize(dask.delayed(slow)(1)).source


def test_kernels_and_other_supersteps_keep_their_numbers():
    words = mr.from_local(["a b"]).flat_map(str.split).frequencies().combine(operator.add)
    for job in words, PAIRS.max(), PAIRS.topk(1), TABLE.merge(TABLE, on="k").sort("k"):
        assert "depends" not in job.explain(ranks=3)
    first, second = steps(PAIRS.map(slow).combine(min).explain(ranks=3))
    assert "time depends on slow" in first and re.fullmatch(r"w = .*, predicted .* ms", second)


def test_a_record_and_its_report_name_the_function(tmp_path):
    with mr.Context():
        PAIRS.map(slow).compute()
        mr.last_run().save(tmp_path / "run.json")
        PAIRS.compute()
        assert "(predicted " in repr(mr.last_run())
        page = page_of(mr.last_run(), tmp_path)
    assert "time depends on slow" in text_of(page.find("dl"))
    unknown, known = (text_of(section) for section in page.iter("details"))
    assert not re.search(r"predicted \d", unknown) and "depends" not in known
    run = mr.Run.load(tmp_path / "run.json")
    assert "(time depends on slow)" in repr(run) and run.predicted_seconds > 0
    assert "time depends on slow" in text_of(page_of(run, tmp_path).find("details//table"))
