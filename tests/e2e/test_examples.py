"""Runs the combining and merging examples, and checks each against an independent answer."""

import io
import random
import statistics
import subprocess
import sys
from collections import Counter
from pathlib import Path

import duckdb
import networkx
import numpy as np
import pyarrow.parquet as pq
import pytest
from locations import EXAMPLES

import mrgraph as mr
from harness import DATA, needs_data, run

# This is the query as the TPC-H specification states it, with a correlated subquery.
QUERY_2 = """
    select s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment
    from part, european
    where p_partkey = ps_partkey and p_size = 15 and p_type like '%BRASS'
        and ps_supplycost = (select min(ps_supplycost) from european where ps_partkey = p_partkey)
    order by s_acctbal desc, n_name, s_name, p_partkey limit 100
"""


def run_example(name, *arguments, ranks=3):
    return run([EXAMPLES / f"{name}.py", *arguments], ranks).stdout


def top_lines(counts, k):
    return [f"{n} {key}" for n, key in sorted(((n, key) for key, n in counts.items()))[::-1][:k]]


def write_edges(folder, nodes, count):
    graph = networkx.gnm_random_graph(nodes, count, seed=1, directed=True)
    graph.remove_nodes_from(list(networkx.isolates(graph)))
    (folder / "edges.csv").write_text("from,to\n" + "".join(f"{u},{v}\n" for u, v in graph.edges))
    return graph


def test_wordcount(tmp_path):
    words = [f"w{n}" for n in np.random.default_rng(0).geometric(0.1, 3000)]
    (tmp_path / "text").write_text("\n".join(" ".join(words[n::50]) for n in range(50)))
    assert run_example("wordcount", tmp_path / "text").splitlines() == top_lines(Counter(words), 10)


@needs_data
def test_the_words_of_a_novel():
    counts = mr.read_text(DATA / "text" / "frankenstein.txt").flat_map(str.split).frequencies()
    found = dict(counts.compute())
    assert (sum(found.values()), len(found)) == (78_097, 12_203)


def check_kmers(path, k):
    pairs, counts = dict(zip("ACGT", "TGCA", strict=True)), Counter()
    for bases in path.read_text().splitlines()[1::4]:
        kmers = (bases[at : at + k] for at in range(len(bases) - k + 1))
        counts.update(min(w, "".join(map(pairs.get, w[::-1]))) for w in kmers if "N" not in w)
    lines = run_example("kmers", path, k).splitlines()
    assert lines == [f"{len(counts)} distinct", *top_lines(counts, 5)]


def test_kmers(tmp_path):
    rng = random.Random(0)
    reads = ("".join(rng.choices("ACGTN", [9, 9, 9, 9, 1], k=50)) for _ in range(100))
    (tmp_path / "reads.fq").write_text("".join(f"@r\n{r}\n+\n{'@' * 50}\n" for r in reads))
    check_kmers(tmp_path / "reads.fq", 5)


@needs_data
def test_kmers_of_real_reads():
    check_kmers(DATA / "sequence" / "PRJNA271013_head.fq", 21)


def test_kmeans(tmp_path):
    from scipy.cluster.vq import kmeans2

    rng = np.random.default_rng(0)
    points = rng.normal(size=(4, 5))[np.arange(800) % 4] * 2 + rng.normal(size=(800, 5))
    np.save(tmp_path / "points.npy", points)
    centres = np.loadtxt(io.StringIO(run_example("kmeans", tmp_path / "points.npy", 4)))
    assert centres == pytest.approx(kmeans2(points, points[:4], iter=100, minit="matrix")[0])


def test_snapshot(tmp_path):
    import h5py
    from scipy import ndimage

    rng = np.random.default_rng(0)
    clumps = [rng.normal(centre, 0.3, (n, 3)) for centre, n in ((2, 900), (-3, 500), (4.5, 300))]
    positions = rng.permutation(np.concatenate([rng.uniform(-6, 6, (3000, 3)), *clumps]))
    positions, masses = positions.astype("f4"), rng.uniform(1, 2, len(positions))
    for index, rows in enumerate(np.split(np.arange(len(masses)), [100, 100, 3000])):
        with h5py.File(tmp_path / f"snap.{index}.hdf5", "w") as file:
            file["PartType0/Coordinates"], file["PartType0/Masses"] = positions[rows], masses[rows]
    cells = np.floor(positions / 0.5).astype(int)
    cells -= cells.min(axis=0)
    grid = np.zeros(cells.max(axis=0) + 1)
    np.add.at(grid, tuple(cells.T), masses)
    labels, count = ndimage.label(grid >= 30 * grid.mean(), np.ones((3, 3, 3)))
    regions = [labels[tuple(cells.T)] == label for label in range(1, count + 1)]
    expected = [
        [masses[rows].sum(), rows.sum(), *np.average(positions[rows], 0, masses[rows])]
        for rows in regions
    ]
    found = np.loadtxt(io.StringIO(run_example("snapshot", tmp_path / "*.hdf5", 0.5, 30)))
    assert count == 3 and found == pytest.approx(np.array(sorted(expected)[::-1]), 1e-4)


def test_molecules(tmp_path):
    rng, masses = random.Random(0), {"H": 1.008, "C": 12.011, "O": 15.999}
    atoms = [(f"m{rng.randrange(30)}", rng.choice("HCO")) for _ in range(400)]
    poses = [(f"m{rng.randrange(10, 40)}", rng.randrange(-900, 0) / 100) for _ in range(200)]
    for name, pairs in ("atoms", atoms), ("poses", poses):
        (tmp_path / name).write_text("".join(f"{key} {value}\n" for key, value in pairs))
    assert run_example("molecules", tmp_path / "atoms", tmp_path / "poses").splitlines() == [
        f"{name} {sum(masses[e] for m, e in atoms if m == name):.3f}"
        f" {statistics.median(e for m, e in poses if m == name):.3f}"
        for name in sorted(dict(atoms).keys() & dict(poses).keys())
    ]


def test_tpch_query_2(tmp_path):
    tables = ["part", "partsupp", "supplier", "nation", "region"]
    generator = [Path(sys.executable).with_name("tpchgen-cli"), "parquet", "-s", "0.1"]
    subprocess.run([*generator, "-T", ",".join(tables), "--output-dir", tmp_path], check=True)
    db = duckdb.connect()
    for table in tables:
        db.read_parquet(f"{tmp_path}/{table}.parquet").create_view(table)
    db.sql("""
        create view european as from partsupp join supplier on ps_suppkey = s_suppkey
        join nation on s_nationkey = n_nationkey join region on n_regionkey = r_regionkey
        where r_name = 'EUROPE'
    """)
    run_example("tpch_q2", tmp_path, tmp_path / "out")
    rows = [tuple(row.values()) for row in pq.read_table(tmp_path / "out").to_pylist()]
    assert rows == db.sql(QUERY_2).fetchall() and len(rows) > 20


def check_pagerank(path, graph):
    expected = networkx.pagerank(graph, tol=1e-12, max_iter=1000)
    found = dict(map(str.split, run_example("pagerank", path).splitlines()))
    assert list(map(int, found)) == sorted(expected, key=expected.get)[::-1][:10]
    assert all(float(rank) == pytest.approx(expected[int(n)], 1e-3) for n, rank in found.items())


def test_pagerank(tmp_path):
    check_pagerank(tmp_path / "edges.csv", write_edges(tmp_path, 200, 500))


@needs_data
def test_pagerank_of_a_social_network():
    path = DATA / "graph" / "lastfm_asia_edges.csv"
    lines = path.read_text().splitlines()[1:]
    graph = networkx.parse_edgelist(
        lines, delimiter=",", nodetype=int, create_using=networkx.DiGraph
    )
    check_pagerank(path, graph)


def test_components(tmp_path):
    graph = write_edges(tmp_path, 300, 200)
    sizes = sorted(map(len, networkx.weakly_connected_components(graph)), reverse=True)
    assert list(map(int, run_example("components", tmp_path / "edges.csv").split())) == sizes


def test_simulation():
    lines = run_example("simulation")
    levels = [int(line.split()[-1]) for line in lines.splitlines()]
    assert len(levels) == 3 and levels[0] < levels[1] < levels[2]
    assert lines == run_example("simulation", ranks=1)
