"""Pictures of plans, and what a notebook shows."""

import re
import shutil
import sys
from xml.etree import ElementTree

import pytest
from drawn_jobs import job
from pictured_jobs import table

import mrgraph as mr
from mrgraph.driver import current
from mrgraph.report import units
from mrgraph.runtime.launch import launcher

AWKWARD = ['a"b', "<script>&amp;", "</TD>]", r"\N\G\\", "x\x00\x1b[2J", " ", "日本"]


def texts(svg):
    return [element.text.strip() for element in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def drawn_labels(folder, *items, **options):
    mr.visualize(*items, folder / "plan.svg", **options)
    return texts((folder / "plan.svg").read_bytes())


def score(first, second):
    yield 1


def pairs(count):
    return mr.from_sequence([(n, n) for n in range(count)])


def test_a_box_for_each_superstep_with_the_steps_and_a_shuffle_between(tmp_path):
    shown = drawn_labels(tmp_path, job(), ranks=4)
    assert {"drawn_jobs.py on 4 ranks", "superstep 1", "superstep 2", "line 14"} <= set(shown)
    assert "as pairs" not in shown
    between, first, second = job().visualize(ranks=4).source.split("subgraph cluster_")
    assert "filter bool" in first and "shuffle by key" in between and "reduce total" in second


def test_the_detailed_picture_has_fused_maps_and_exchanges_in_their_supersteps(tmp_path):
    shown = drawn_labels(tmp_path, job(), ranks=4, detailed=True)
    assert {"4 ranks", "superstep 1", "superstep 2", "fused", "shuffle by key"} <= set(shown)
    first, second = job().visualize(ranks=4, detailed=True).source.split("subgraph cluster_")[1:]
    assert "filter bool" in first and "shuffle by key" in first and "reduce total" in second


@pytest.mark.parametrize("stage", ["logical", "optimized"])
def test_earlier_stages_have_no_supersteps(tmp_path, stage):
    shown = drawn_labels(tmp_path, job(), stage=stage)
    assert "filter bool" in shown and not any("superstep" in text for text in shown)


def test_a_shuffle_space_shows_its_links_and_its_grid(tmp_path):
    space = mr.ShuffleSpace(mol=pairs(7), site=pairs(8), lab=pairs(9))
    shape = {"mol": 2, "site": 3, "lab": 1}
    links = [space.reduce(score, *maps, shape=shape) for maps in (["mol", "site"], ["lab"])]
    shown = drawn_labels(tmp_path, *links, ranks=6)
    assert shown.count("●") == 3 and shown.count("·") == 3
    assert set("012345") <= set(shown) and "6" not in shown


def test_a_large_grid_shows_its_corners(tmp_path):
    space = mr.ShuffleSpace(a=pairs(7), b=pairs(8))
    shown = drawn_labels(
        tmp_path, space.reduce(score, "a", "b", shape={"a": 32, "b": 48}), ranks=1536
    )
    assert {"0", "47", "1488", "1535"} <= set(shown) and len(shown) < 100


@pytest.mark.parametrize("detailed", [False, True])
@pytest.mark.parametrize("name", AWKWARD)
def test_special_characters_in_names_are_escaped(tmp_path, name, detailed):
    def fn(*groups):
        yield 1

    fn.__qualname__ = name
    space = mr.ShuffleSpace(**{name: pairs(3).map(fn), "other": pairs(2)})
    shown = drawn_labels(tmp_path, space.reduce(fn, name, "other"), ranks=2, detailed=detailed)
    assert f"map {units.printable(name)}".strip() in shown


@pytest.mark.parametrize("name", [*AWKWARD, "a\nb"])
def test_special_characters_in_columns_and_file_names_are_escaped(tmp_path, name):
    script = "rows.rename(k=name).repartition(name).combine(name, n=mr.count(name)).sort(name)"
    code = compile(script, name.replace("\0", "").replace("/", ""), "eval")
    shown = drawn_labels(tmp_path, eval(code, {"mr": mr, "rows": table(), "name": name}), ranks=2)
    assert f"rename k to {units.printable(name)}".strip() in shown


def test_the_format_follows_the_file_extension(tmp_path):
    for name, start in ("a.png", b"\x89PNG"), ("a.PDF", b"%PDF"), ("a.dot", b"digraph"):
        job().visualize(tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    with pytest.raises(ValueError, match="cannot tell a picture format"):
        job().visualize(tmp_path / "plan")


def test_the_draw_extra_stands_in_for_dot(tmp_path, monkeypatch):
    pytest.importorskip("pygraphviz")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "reduce total" in drawn_labels(tmp_path, job())
    assert "reduce total" in job().visualize()._repr_mimebundle_()["image/svg+xml"]


def test_without_graphviz(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(mr.MrgraphError, match=re.escape("pip install 'mrgraph[draw]'")):
        job().visualize(tmp_path / "plan.svg")
    job().visualize(tmp_path / "plan.dot")
    assert [path.name for path in tmp_path.iterdir()] == ["plan.dot"]
    assert "mrgraph[draw]" in job().visualize()._repr_mimebundle_()["text/plain"]
    assert re.search("<pre>.*filter bool", job()._repr_html_(), re.DOTALL)
    with mr.Context():
        job().compute()
        mr.last_run().report(tmp_path / "run.html")
    page = (tmp_path / "run.html").read_text()
    assert "reduce total" in page and "mrgraph[draw]" in page


def test_a_notebook_shows_schema_and_plan_without_running():
    with mr.Context():
        table = mr.from_table({"<b>": [1], "x": [0.5]}).filter(mr.col("x") > 0)
        page = ElementTree.fromstring(table._repr_html_())
        assert [cell.text for cell in page.iter("td")] == ["<b>", "int64", "x", "double"]
        assert any(text.startswith("filter") for text in texts(table._repr_html_()))
        assert "superstep 1" in texts(table._repr_html_())
        with pytest.raises(RuntimeError, match="nothing has run"):
            mr.last_run()


def test_a_notebook_display_neither_starts_mpi_nor_fixes_the_settings(monkeypatch):
    monkeypatch.setattr(current, "open_engines", [])
    monkeypatch.setattr(current, "_default", [])
    monkeypatch.setattr(launcher, "current_launch", lambda: launcher.Launch("mpiexec", 0, 3))
    monkeypatch.setattr(current, "connect_engine", None)
    assert "test_pictures.py on 3 ranks" in texts(pairs(3).distinct()._repr_html_())
    assert not current._default


def test_the_cells_of_a_notebook_are_not_named_as_files():
    rows = eval(compile("rows.distinct()", "/ipykernel_7/1.py", "eval"), {"rows": pairs(3)})
    rows = eval(compile("rows.sort().map(str)", "/ipykernel_7/2.py", "eval"), {"rows": rows})
    assert {"plan on 1 rank", "line 1", "other cell, line 1"} <= set(texts(rows._repr_html_()))


def test_a_notebook_shows_a_collection_that_cannot_be_planned(tmp_path):
    (tmp_path / "a.txt").write_text("a")
    lines = mr.read_text(tmp_path / "a.txt")
    (tmp_path / "a.txt").unlink()
    freed = pairs(3).persist()
    freed.unpersist()
    assert "read_text a.txt" in texts(lines._repr_html_())
    assert "persisted" in texts(freed._repr_html_())


def test_units():
    sizes = [0, 999, 1000, 1024, 5 << 30]
    assert list(map(units.size, sizes)) == ["0 B", "999 B", "0.977 KB", "1 KB", "5 GB"]
    times = [0.0004, 0.9996, 61, 600, 36000]
    assert list(map(units.duration, times)) == ["0.40 ms", "1 s", "61 s", "10 min", "10.0 h"]
    assert list(map(units.number, [99_999, 999_600])) == ["99,999", "1 M"]
