"""A plan's default picture loses no step, input or shuffle, and marks what is compiled."""

import contextlib
import operator
import random
import re
import sys
from collections import Counter, OrderedDict

import pytest
from large_plans import as_if_large
from pictured_jobs import JOBS, items_of, negated, other, pairs, table, total, unsized

import mrgraph as mr
from mrgraph import col
from mrgraph.api.lazy import _sinks
from mrgraph.driver.current import current_engine
from mrgraph.ir.node import post_order
from mrgraph.report import marks, picture
from mrgraph.report.overview import overview_of
from mrgraph.runtime.jit import tiers

STATISTICS = "statistics|sample keys|measure,|choose |runtime filter|Bloom|buffer|route |unify"

# Each takes two Tables with the columns k and v, and gives another.
VERBS = [
    lambda a, b: a.filter(col("v") > 1),
    lambda a, b: a.assign(v=col("v") + 1),
    lambda a, b: a.assign(unused=col("v")).drop("unused"),
    lambda a, b: a.rename(k="v", v="k").select("k", "v"),
    lambda a, b: a.map_batches(dict, schema=a.schema),
    lambda a, b: a.combine("k", v=mr.sum(col("v") * 2)),
    lambda a, b: a.combine("k", v=mr.nunique("v")),
    lambda a, b: a.distinct(),
    lambda a, b: a.sort("k"),
    lambda a, b: a.topk(2, "v"),
    lambda a, b: a.topk(2, "v", per="k"),
    lambda a, b: a.repartition("k"),
    lambda a, b: a.repartition(),
    lambda a, b: a.sample(0.5),
    lambda a, b: a.assign(v=col("v").cum_sum().over("k", order_by="v")),
    lambda a, b: a.filter(col("v") == mr.max("v").over("k")),
    lambda a, b: mr.concat([a, b]),
    lambda a, b: a.merge(b, on="k").select("k", v=col("v_right")),
    lambda a, b: a.merge(b, on=["k", "v"]),
    lambda a, b: a.merge(b, on="k", how="anti"),
    lambda a, b: a.merge(b, on="v", within=1, how="outer").select("k", "v"),
    lambda a, b: a.merge_asof(b, "v", by="k").select("k", "v"),
]


def random_items(seed):
    rng, tables = random.Random(seed), [table(), table(5000)]
    for _ in range(8):
        tables.append(rng.choice(VERBS)(rng.choice(tables[-2:]), rng.choice(tables)))
    return tables[-1], rng.choice(tables).count()


def overview(items, ranks):
    return overview_of(current_engine().outline(_sinks(items, "compute"), "physical", ranks))


def check_steps(items, view):
    """Every call is drawn or listed, and every step has all of its inputs and leads somewhere."""
    outline, steps = view.outline, view.steps
    drawn = [outline.calls[step.call] for step in steps]
    written = {node.origin for node in post_order([item._node for item in items])}
    assert written <= {*drawn, *view.left_out}
    assert not [line for step in steps for line in step.lines if re.search(STATISTICS, line)]
    sources = Counter(arrow.target for arrow in view.arrows)
    senders = {arrow.source for arrow in view.arrows}
    for index, (step, call) in enumerate(zip(steps, drawn, strict=True)):
        is_source = call.verb.startswith(("from_", "read_")) or step.part.kind == "Persisted"
        assert sources[index] or is_source, step
        assert index in senders or re.search("result|persist$|^to_", step.lines[0]), step
        if step.part.kind in ("Join", "AsofJoin"):
            sides = [arrow for arrow in view.arrows if arrow.target == index]
            assert len(sides) == 2, step


def check_boxes(view):
    """The boxes have each superstep once, and each exchange of rows is drawn between two boxes."""
    outline, box_of = view.outline, view.box_of
    assert [n for box in view.boxes for n in box] == list(range(len(outline.costs)))
    assert {box_of[step.vertex] for step in view.steps} == set(range(len(view.boxes)))
    drawn = set()
    for arrow in view.arrows:
        start, stop = (box_of[view.steps[end].vertex] for end in (arrow.source, arrow.target))
        assert arrow.source < arrow.target and start <= stop
        assert all(start <= box_of[move.exchanges[-1]] < stop for move in arrow.moves)
        drawn.update(number for move in arrow.moves for number in move.exchanges)
    purposes = enumerate(vertex.exchange for vertex in outline.vertices)
    assert {n for n, purpose in purposes if purpose in ("shuffle", "broadcast")} <= drawn


def check(items, ranks):
    view = overview(items, ranks)
    check_steps(items, view)
    check_boxes(view)
    source = picture.of_steps(view.outline, []).source
    nodes = set(re.findall(r"^\s*(\w+) \[", source, re.MULTILINE))
    assert {end for edge in re.findall(r"(\w+) -> (\w+)", source) for end in edge} <= nodes
    assert "minlen=-" not in source


@pytest.mark.parametrize("name", JOBS)
def test_every_kind_of_operator(name):
    items = items_of(name)
    for ranks in 1, 4, 64:
        check(items, ranks)


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs(seed):
    with as_if_large() if seed % 2 else contextlib.nullcontext():
        check(random_items(seed), ranks=(1, 3, 32)[seed % 3])


def test_runtime_filters_are_left_out_and_a_source_may_be_read_twice():
    large = mr.from_table({"k": range(400_000), "v": range(400_000)})
    few = large.combine("k", n=mr.count()).filter(col("n") > 9).merge(other(), on="k")
    job = large.merge(few, on="k")
    assert "runtime filter" in job.explain(ranks=4)
    check([job], 4)


def test_the_stages_of_a_resumable_checkpoint_keep_their_sources(tmp_path):
    with mr.Context():
        pairs().to_table("k", "v").map_batches(dict).checkpoint(tmp_path / "kept", resume=True)
        for entry in mr.last_run()._history.entries:
            view = overview_of(entry.outline)
            check_boxes(view)
            assert entry.outline.vertices[view.steps[0].vertex].verb == "scan"


def headings(*items, ranks=4):
    return [step.lines[0] for step in overview(items, ranks).steps]


def test_steps_are_in_the_words_of_the_script():
    assert headings(*items_of("words"))[1:-1] == [
        *("flat_map str.split", "frequencies", "topk: key by negated", "topk 2 by key descending")
    ]
    shown = headings(*items_of("several outputs"))
    assert {"rename v to x", "drop y", "count", "aggregate", "describe"} <= set(shown)
    assert "filter v > mean(v).over(k)" in headings(*items_of("windows"))


def test_a_line_break_in_a_name_does_not_cut_a_step_short():
    rows = table().rename(k="a\nb").combine("a\nb", n=mr.count())
    rows = rows.merge(other(), left_on="a\nb", right_on="k").sort("a\nb")
    shown = {step.lines for step in overview([rows], 4).steps}
    assert {("rename k to a\nb",), ("sort by a\nb",), ("merge on a\nb = k",)} <= shown
    assert (r"combine by a\nb", "n = count()") in shown


def test_a_filter_on_a_window_does_not_show_its_temporary_column():
    rows = table().assign(r=mr.row_number().over("k", order_by="v"), __own_1=col("v") + 1)
    shown = headings(rows.filter(col("r") < 3).filter(col("__own_1") > 0))
    assert "filter row_number < 3" in shown and "filter __own_1 > 0" in shown


def test_computed_keys_and_shared_windows_show_no_temporary_columns():
    rows, window = table(), col("v").cum_sum().over(col("k") % 2, order_by="v")
    shown = headings(rows.assign(a=window), rows.assign(b=window))
    assert "assign: window on computed keys" in shown and "__" not in "".join(shown)


def test_a_window_that_is_not_computed_is_not_drawn():
    rows = table().assign(unused=mr.sum("v").over("k"), w=col("v") + 1).select("w")
    assert headings(rows)[1:-1] == ["assign w = v + 1", "select w"]


def test_a_long_condition_on_a_window_is_wrapped():
    rows = table().filter(col("v") * 1000 + col("k") * 1000 + 1000 > mr.max("v").over("k"))
    assert "max(v).over(k)" in rows.visualize(ranks=4).source


def test_a_shuffle_by_unknown_columns_is_named():
    assert "shuffle by all columns" in table().map_batches(dict).distinct().explain(ranks=4)


def test_the_legend_lists_the_calls_that_the_planner_left_out():
    rows = table().sort("v")
    line = sys._getframe().f_lineno + 1
    rows = rows.sort("v").assign(unused=col("v")).select("k")
    source = rows.visualize(ranks=4).source.replace("<BR/>", " ")
    assert f"not needed: sort (line {line}), assign (line {line})." in source


def test_a_merge_explains_why_it_needs_no_shuffle_or_may_broadcast():
    assert "no shuffle: both sides" in items_of("persisted")[0].visualize(ranks=4).source
    assert "may broadcast a small side" in items_of("routed")[0].visualize(ranks=4).source


def test_boxes_are_numbered_as_in_the_text():
    job = unsized().sort("v")
    assert job.explain(ranks=4).startswith("4 supersteps")
    source = job.visualize(ranks=4).source
    assert re.findall("<B>(superstep.*?)</B>", source) == ["supersteps 1-3", "superstep 4"]


def badges(outline, function_marks, has_run):
    parts = (step.part for step in overview_of(outline).steps)
    found = (marks.mark_of(part, function_marks, has_run) for part in parts)
    return [mark.badge for mark in found if mark]


def badges_before(job):
    engine, sinks = current_engine(), _sinks([job], "compute")
    expected = marks.marks_before_run(sinks, engine.settings.compile)
    return badges(engine.outline(sinks, "physical", 2, expected), list(expected.values()), False)


@pytest.mark.parametrize(
    ("setting", "before", "after"),
    [
        ("always", "Python compilable kernel Python", "Python compiled kernel Python"),
        ("auto", "Python compilable kernel Python", "Python Python kernel Python"),
        ("off", "Python Python kernel Python", "Python Python Python Python"),
    ],
)
def test_only_a_run_marks_a_function_as_compiled(tmp_path, monkeypatch, setting, before, after):
    # Code that an earlier test has compiled would be used at once.
    monkeypatch.setattr(tiers, "_profiles", OrderedDict())
    job = pairs().filter(lambda pair: re.match("", "")).map(lambda pair: (pair[0], pair[1] + 1))
    job = job.combine(max).reduce(total)
    with mr.Context(compile=setting):
        assert badges_before(job) == before.split()
        job.compute()
        mr.last_run().save(tmp_path / "run.json")
    entry = mr.Run.load(tmp_path / "run.json")._entry
    ran = marks.marks_after_run(entry.measures.functions)
    assert badges(entry.outline, ran, True) == after.split()


def test_nothing_is_compilable_without_llvmlite(monkeypatch):
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    with mr.Context(compile="auto"):
        assert badges_before(pairs().map(negated).fold(operator.mul)) == ["Python", "Python"]
