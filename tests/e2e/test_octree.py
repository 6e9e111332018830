"""The octree command and examples, as users run them."""

import json
import os
import re

import numpy as np
import pytest
from octree_cases import (
    ANSWER,
    LINES,
    OPTIONS,
    POINTS,
    answer,
    command,
    files as files,
    read_members,
)
from poses import key_of, plain_octree
from screens import FORMATS, ligand, text_of, write_tar

from harness import ROOT, run


def as_csv(delimiter=",", decimal="."):
    return "\n".join(line.replace(".", decimal).replace(" ", delimiter) for line in LINES)


FORTRAN = "\n\n".join("\t".join(f"{v:.8E}".replace("E", "D") for v in p) + " 7" for p in POINTS)
SAVED = {
    "notes.txt": (f"# made by hand\n\nX\tY\tZ w\n{FORTRAN} # the end", []),
    "windows.csv": (f"\ufeffx, y, Z\n{as_csv()}\n,,\n".replace("\n", "\r\n"), []),
    "commas.txt": (as_csv(" ", ","), ["--decimal ,"]),
    "german.csv": (f"x;y;z\n{as_csv(';', ',')}", []),
    "tabs.csv": (f"x\ty\tz\n{as_csv(chr(9))}", []),
    "titled.csv": (f"Run 12\nx,y,z\n{as_csv()}", ["--skip-rows 1"]),
    "titled.xyz": (f"200\nA cloud\n{as_csv(' ')}", ["--skip-rows 2"]),
    "summed.xyz": (f"{as_csv(' ')}\nTotal 1 2 3\n", ["--skip-footer 1"]),
    "tabs.tsv": (f"x\ty\tz\n{as_csv(chr(9))}", []),
    "bare.csv": (as_csv(), ["--no-header"]),
    "named.csv": (f"east,north,up\n{as_csv()}", ["--columns east north 3"]),
    "atoms.xyz": ("\n".join(f"C {line}" for line in LINES), ["--columns 2 3 4"]),
    "commas.xyz": (f"x,y,z\n{as_csv()}", ["--format csv"]),
    "wide.txt": (as_csv(" ").encode("utf-16"), ["--encoding utf-16"]),
    "points.dat": (as_csv(" "), ["--format xyz"]),
}


@pytest.mark.parametrize("name", SAVED)
def test_errors_name_the_options_needed_to_read_a_file(tmp_path, name):
    text, mends = SAVED[name]
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    words = [tmp_path / name, *OPTIONS]
    for mend in mends:
        status, out, err = command(*words)
        assert (status, out) == (1, "") and name in err and mend.split()[0] in err
        assert "=" not in err
        words += mend.split()
    assert answer(*words) == ANSWER


def test_a_delimiter_makes_any_text_file_a_csv_file(tmp_path):
    (tmp_path / "commas.xyz").write_text(SAVED["commas.xyz"][0])
    assert answer(tmp_path / "commas.xyz", *OPTIONS, "--delimiter", ",") == ANSWER


@pytest.mark.parametrize(("name", "gap"), [("sums.csv", ";"), ("sums.txt", " ")])
def test_grouped_digits_and_a_row_of_totals(tmp_path, name, gap):
    text = "name x y z\na 1,000.5 2 3\nb 1,000.5 2 3\nc 1 2 3\nTotal 2,002.0 6 9\n"
    (tmp_path / name).write_text(text.replace(" ", gap))
    words = [tmp_path / name, "--min-count", "2", "--json"]
    status, _, err = command(*words)
    assert status == 1 and "--thousands ," in err
    words += ["--thousands", ","]
    status, out, err = command(*words)
    assert (status, json.loads(out)["points"]) == (0, 4)
    assert err.count("labelled 'Total'") == 1 and "--skip-footer 1" in err
    status, out, err = command(*words, "--skip-footer", "1")
    result = json.loads(out)
    assert (status, err, result["points"]) == (0, "", 3)
    assert result["cells"][0]["high"][0] == pytest.approx(1000.5)


def test_resuming_from_a_checkpoint(tmp_path):
    path, folder = tmp_path / "points.xyz", tmp_path / "saved"
    path.write_text("\n".join(LINES))
    words = [path, "--checkpoint", folder, "--density", 0.07]
    first = json.loads(run(["-m", "mrgraph", "octree", *words, "--json"], ranks=2).stdout)
    assert first == answer(path, "--density", 0.07)
    other_density = answer(path, "--density", 0.5)

    # A file with the same size and mtime counts as unchanged, so the job must not read this junk.
    stamp = path.stat()
    path.write_text("?" * stamp.st_size)
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert answer(*words) == first and answer(*words[:-1], 0.5) == other_density
    assert "a different value of --depth" in command(*words, "--depth", 9)[2]
    assert "a different value of --bounds" in command(*words, "--bounds", -9, 9)[2]
    path.write_text("\n".join(LINES[1:]))
    assert f"other files: {path} is new, changed or gone" in command(*words)[2]

    # This simulates a job that was killed while it wrote the keys.
    (folder / "keys").rename(folder / ".partial")
    assert answer(*words)["points"] == len(LINES) - 1
    assert "neither empty nor a checkpoint" in command(path, "--checkpoint", tmp_path, *OPTIONS)[2]


def test_pictures_and_report(files, tmp_path):
    outputs = ["--plot", "a.svg", "--plan", "b.dot", "--report", "c.html"]
    words = ["-m", "mrgraph", "octree", files / "points.xyz", *OPTIONS, *outputs, "-n", 2]
    assert run(words, cwd=tmp_path).stdout.count(f"level: {ANSWER['level']}\n") == 1
    assert f"Dense cells at level {ANSWER['level']}" in (tmp_path / "a.svg").read_text()
    for name in "b.dot", "c.html":
        assert "read_numbers" in (tmp_path / name).read_text()


def test_a_bad_line_is_reported_once(tmp_path):
    path = tmp_path / "bad.xyz"
    path.write_text("\n".join([*LINES, "1 2 three"]))
    result = run(["-m", "mrgraph", "octree", path, *OPTIONS], ranks=3, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    (message,) = result.stderr.splitlines()
    assert message.startswith(f"mrgraph: error: {path}, line 201: 'three' is not a number")


def test_example(files):
    out = run([ROOT / "examples/octree.py", files / "points.xyz", 0.07], ranks=2).stdout
    low = np.min(POINTS, axis=0)
    cube = low.tolist(), (low + np.ptp(POINTS, axis=0).max()).tolist()
    cell = plain_octree(POINTS, cube, density=0.07)["cells"][0]
    inside = [point for point in POINTS if key_of(point, *cube, len(cell["key"])) == cell["key"]]
    assert f"cell {cell['key']} holds {cell['count']} points" in out
    assert "centre: {:.4f} {:.4f} {:.4f}".format(*np.mean(inside, axis=0)) in out


def test_the_example_of_a_planted_cluster(tmp_path):
    out = run([ROOT / "examples/planted_cluster.py", tmp_path], ranks=2).stdout
    energies = re.search(r"Mean energy there: (\S+); of all: (\S+)", out).groups()
    assert list(map(float, energies)) == pytest.approx([-9, -6.15], abs=0.15)
    assert "read_poses" in next(tmp_path.glob("plan.*")).read_text()


def test_the_planted_cluster_in_generated_poses_is_found(tmp_path):
    run([ROOT / "benchmarks/generate.py", "poses", tmp_path / "a.pdbqt", "--count", 2000])
    found = answer(tmp_path / "a.pdbqt", "--density", 0.01, "--members", tmp_path / "members")
    energies = [float(row["energy"]) for row in read_members(tmp_path / "members")]
    assert found["points"] + found["skipped"] == 2000 and np.mean(energies) < -8.5


def test_poses_of_several_molecules_draw_a_warning(tmp_path):
    texts = {f"a.{format}": text_of(format, ligand("a", 3)) for format in FORMATS}
    one = write_tar(tmp_path / "one.tar", texts)
    assert "one molecule" not in command(one, "--min-count", 2)[2]
    (tmp_path / "b.sdf").write_text(text_of("sdf", ligand("b", 1, atoms=7)))
    for _ in range(2):
        status, _, warned = command(
            one, tmp_path / "b.sdf", "--min-count", 2, "--checkpoint", tmp_path / "keys"
        )
        assert status == 0 and "not all of one molecule" in warned and "mrgraph screen" in warned
