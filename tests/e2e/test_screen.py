"""The screen command and the demo, as users run them."""

import os
import re
from html.parser import HTMLParser
from urllib.parse import unquote

import docked
import pyarrow.parquet as pq
import pytest
from locations import EXAMPLES
from scanning import write
from screens import command, ligand, read_csv, text_of

import mrgraph as mr
from harness import run
from mrgraph.apps.screen import _output

GOOD = text_of("pdbqt", ligand("good", 5))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert not [name for name, _ in attributes if name.startswith(("on", "src"))]
        self.links += [unquote(value) for name, value in attributes if name == "href"]

    def handle_data(self, text):
        self.texts.append(text)


def test_the_demo(tmp_path):
    run([EXAMPLES / "demo.py", "docked"], cwd=tmp_path)
    result = run(["-m", "mrgraph", "screen", "docked", "--output", "hits", "-n", 3], cwd=tmp_path)
    printed = re.findall(r"^ *\d+  (\w+)-", result.stdout, re.MULTILINE)
    assert printed == ["binder"] * 3 + ["decoy"] * 7
    assert "skipped 2 of the files or ligands; hits/skipped.csv says why" in result.stderr
    out = tmp_path / "hits"
    assert sorted(os.listdir(tmp_path)) == ["docked", "hits"]
    assert set(os.listdir(out)) == {"best", "ligands.csv", "poses", "report.html", "skipped.csv"}
    assert (out / "ligands.csv").read_text().partition("\n")[0] == (
        "ligand,file,poses,heavy_atoms,clusters,energy,efficiency,position,cluster_size,"
        "largest_size,largest_energy,largest_position"
    )
    assert len(read_csv(out / "ligands.csv")) == 498 and len(os.listdir(out / "best")) == 100
    poses = pq.read_table(out / "poses")
    assert poses.column_names == ["ligand", "file", "position", "energy", "cluster", "rmsd"]
    page = Page(out / "report.html")
    bins = (re.fullmatch(r"-\S+ to -\S+: (\d+)", text) for text in page.texts)
    assert len(poses) == 498 * 20 and sum(int(match[1]) for match in bins if match) == 498
    assert all((out / link).is_file() for link in page.links)


def test_a_name_stays_text(tmp_path):
    names = ["<script>alert(1)</script>", '"><img src=x>', "../../up", "=1+1", "@a;-b", "\x1b[2J"]
    names += ["é" * 300, "a,b", "A,B", "CON", "%2e%2e#?"]
    poses = [ligand("a", 1)[0]._replace(name=name, energy=n) for n, name in enumerate(names)]
    source = write(tmp_path, "in/<b>\udcff.sdf", text_of("sdf", poses))
    status, printed, _ = command(source.parent, "-o", out := tmp_path / "out")
    assert status == 0 and "\x1b" not in printed and sorted(os.listdir(tmp_path)) == ["in", "out"]
    assert pq.read_table(out / "poses")["ligand"].to_pylist() == names
    safe = {"=1+1": "'=1+1", "@a;-b": "'@a;'-b"}
    assert [row["ligand"] for row in read_csv(out / "ligands.csv")] == [
        safe.get(n, n) for n in names
    ]
    assert mr.read_poses(out / "best", columns=["ligand"]).compute()["ligand"].to_pylist() == names
    page = Page(out / "report.html")
    assert set(names) <= set(page.texts) and not page.tags & {"script", "img", "b", "link"}
    assert all((out / link).is_file() for link in page.links)


@pytest.mark.parametrize("energies", [[None], [None, 0], [-7, -7], [-8, -7, -7.1, -6, 1e300]])
def test_ligands_without_energy_are_last_and_say_so(tmp_path, energies):
    poses = [ligand(f"L{n}", 1)[0]._replace(energy=e) for n, e in enumerate(energies)]
    source = write(tmp_path, "a.sdf", text_of("sdf", poses))
    status, printed, warned = command(source, "-o", out := tmp_path / "out", "--top", 0)
    assert status == 0 and not os.listdir(out / "best")
    has_none, page = None in energies, (out / "report.html").read_text()
    assert (read_csv(out / "ligands.csv")[-1]["energy"] == "") == has_none
    assert ["no energy" in text for text in (printed, warned, page)] == [has_none] * 3
    assert ("Not drawn: 1 above" in page) == (1e300 in energies)


def test_receptors_and_notes_do_not_stop_a_strict_screen(tmp_path):
    write(tmp_path, "in/good.pdbqt", GOOD)
    write(tmp_path, "in/receptor.pdbqt", docked.typed_lines(docked.peptide(60)))
    write(tmp_path, "in/receptor.maps.fld", "# AVS field file")
    out = tmp_path / "out"
    arguments = tmp_path / "in", "-o", out, "--strict", "--overwrite"
    assert command(*arguments)[::2] == (0, "")
    assert [row["ligand"] for row in read_csv(out / "ligands.csv")] == ["good"]
    assert "looks like a receptor" in read_csv(out / "skipped.csv")[0]["reason"]
    write(tmp_path, "in/empty.pdbqt", "")
    assert command(*arguments) == (1, "", f"mrgraph: error: {tmp_path}/in/empty.pdbqt: is empty\n")
    assert (out / "ligands.csv").exists() and sorted(os.listdir(tmp_path)) == ["in", "out"]


def test_a_screen_of_nothing_fails_and_leaves_nothing(tmp_path):
    write(tmp_path, "in/notes.txt", "notes")
    status, _, error = command(tmp_path / "in", "-o", tmp_path / "out")
    assert status == 1 and "no file has the suffix of a pose format" in error
    write(tmp_path, "in/a.dlg", "out of memory\n")
    result = run(["-m", "mrgraph", "screen", "in", "-o", "out"], 3, check=False, cwd=tmp_path)
    assert result.returncode and result.stderr.count("a.dlg: has no poses") == 1
    assert os.listdir(tmp_path) == ["in"]


def test_only_an_earlier_screen_is_overwritten(tmp_path):
    write(tmp_path, "good.pdbqt", GOOD)
    out = tmp_path / "out"
    arguments = tmp_path, "-o", out
    assert command(*arguments)[0] == 0
    assert "pass --overwrite" in command(*arguments)[2]
    # The earlier output lies among the inputs, and its poses are not read.
    assert command(*arguments, "--overwrite")[0] == 0 and len(read_csv(out / "ligands.csv")) == 1
    for name, source in ("second", tmp_path), ("third", out / "best"):
        assert command(source, "-o", tmp_path / name)[0] == 0
        assert len(read_csv(tmp_path / name / "ligands.csv")) == 1
    mine = write(out, "best/my notes.txt", "keep this")
    assert "contains 'best/my notes.txt'" in command(*arguments, "--overwrite")[2]
    assert mine.exists()


def test_a_failure_at_the_end_leaves_no_output(tmp_path, monkeypatch):
    def fill_the_disk(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(_output._report, "page", fill_the_disk)
    status, _, error = command(write(tmp_path, "a.pdbqt", GOOD), "-o", tmp_path / "out")
    assert status == 1 and "No space left" in error and os.listdir(tmp_path) == ["a.pdbqt"]


def test_a_file_that_changes_before_best_is_written_is_an_error(tmp_path, monkeypatch):
    source, write_best = write(tmp_path, "a.pdbqt", GOOD), _output.write_best

    def change_and_write(*arguments):
        source.write_text(GOOD.replace("RESULT: -", "RESULT: +"))
        write_best(*arguments)

    monkeypatch.setattr(_output, "write_best", change_and_write)
    assert "changed while the job was running" in command(source, "-o", tmp_path / "out")[2]
