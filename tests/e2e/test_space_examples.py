"""The examples of shuffle spaces and job queues, each against a known answer."""

import runpy
from collections import Counter

import networkx
import numpy as np
import pytest
from locations import EXAMPLES

from harness import DATA, needs_data, run


def test_ligands_and_sites():
    data = runpy.run_path(str(EXAMPLES / "ligands_and_sites.py"))
    lines = []
    for site in sorted(dict(data["POCKETS"])):
        pockets = np.array([pocket for name, pocket in data["POCKETS"] if name == site])
        misfit, ligand = min(
            (np.linalg.norm(pockets - shape, axis=1).min(), name)
            for name, shape in data["CONFORMERS"]
        )
        depth = pockets[:, 2].max()
        fee, lab = min((fee, lab) for lab, (reach, fee) in data["OFFERS"] if reach >= depth)
        lines.append(f"{site}: {ligand} fits within {misfit:.2f}; {lab} assays it for {fee}")
    assert run([EXAMPLES / "ligands_and_sites.py"], 3).stdout.splitlines() == lines


def test_matrix_product(tmp_path):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(70, 45)), rng.normal(size=(45, 58))
    np.save(tmp_path / "a.npy", a)
    np.save(tmp_path / "b.npy", b)
    run([EXAMPLES / "matrix_product.py", "a.npy", "b.npy", "c.npy", "--block", 8], 5, cwd=tmp_path)
    assert np.load(tmp_path / "c.npy") == pytest.approx(a @ b)


def count_triangles(graph):
    return sum(networkx.triangles(graph).values()) // 3


def test_triangles(tmp_path):
    edges = np.random.default_rng(0).integers(60, size=(700, 2)).tolist()
    (tmp_path / "edges.csv").write_text("from,to\n" + "".join(f"{u},{v}\n" for u, v in edges))
    lines = run([EXAMPLES / "triangles.py", tmp_path / "edges.csv", "--explain"], 3).stdout
    assert "cycle of 3 tables" in lines
    assert lines.splitlines()[-1] == f"{count_triangles(networkx.Graph(edges))} triangles"


@needs_data
def test_triangles_of_a_social_network():
    path = DATA / "graph" / "lastfm_asia_edges.csv"
    graph = networkx.parse_edgelist(path.read_text().splitlines()[1:], delimiter=",")
    output = run([EXAMPLES / "triangles.py", path], 2).stdout
    assert output == f"{count_triangles(graph)} triangles\n"


def test_job_queue(tmp_path):
    rng = np.random.default_rng(0)
    lines = [" ".join(f"w{n}" for n in rng.geometric(0.3, rng.integers(9))) for _ in range(400)]
    (tmp_path / "text").write_text("\n".join(lines) + "\n")
    assert run([EXAMPLES / "job_queue.py", tmp_path / "text"], 2).stdout.splitlines() == [
        f"top words: {Counter(' '.join(lines).split()).most_common(3)}",
        f"longest line: {max(map(len, lines))}",
        "lines: 400",
        "scans in the last run: 1",
    ]
