"""Tests reading docking poses, and that errors name the file and the line."""

import gzip
import random

import numpy as np
import pytest
from poses import WRITERS, atom_lines, make_poses, pose_text, slopes, tree, ways
from scanning import scanned, write

import mrgraph as mr
from harness import DATA, needs_data

ATOMS = [(0, 0, 0), (1, 2, -3), (2, 4, -6)]
SLOPES = (2.0, -1.5, -3.0)
ATOM_LINES = "\n".join(atom_lines(ATOMS))


@pytest.mark.parametrize("name", ["poses.pdb", "poses.sdf"])
def test_fixed_columns_are_read_as_float_reads_them(tmp_path, name):
    rng = random.Random(1)
    values = [round(rng.uniform(-1, 1) * 10 ** rng.randint(-3, 3), 3) for _ in range(3000)]
    values += [9999.999, -999.999, -0.0]
    text = pose_text(name, [([(0, 0, 0), (1, 1, value)], 0) for value in values])
    assert [row[2] for row in scanned(mr.read_poses(write(tmp_path, name, text)))] == values


@pytest.mark.parametrize("field", ["  1 .500", " --1.500", " -  .500", "  1x.500", "  0 1.50", ""])
def test_a_malformed_coordinate_is_refused(tmp_path, field):
    path = write(tmp_path, "a.pdb", ATOM_LINES.replace("  -3.000", f"{field:8}"))
    with pytest.raises(mr.InputError, match=r"a.pdb, line 2: expected x, y and z in columns 31"):
        scanned(mr.read_poses(path))


def test_other_spellings_in_fixed_columns(tmp_path):
    text = ATOM_LINES.replace("   1.000   2.000  -3.000", "1           +2.0 -.3E+01")
    assert scanned(mr.read_poses(write(tmp_path, "a.pdb", text))) == [(*SLOPES, None)]


@pytest.mark.parametrize(
    "text",
    [
        f"{ATOM_LINES}\nEND\n" * 2 + ATOM_LINES,
        f"MODEL 1\n{ATOM_LINES}\nEND\nENDMDL\n" * 3 + "END\n",
        "\n".join(tree(ATOMS) * 3),
    ],
    ids=["END", "END within MODEL", "TORSDOF"],
)
def test_other_pose_terminators(tmp_path, text):
    table = mr.read_poses(write(tmp_path, "a.pdbqt", text))
    for way in ways(len(text)):
        assert scanned(table, *way) == [(*SLOPES, None)] * 3


def test_slopes_that_are_not_defined_are_null(tmp_path):
    upright, flat = [(0.1, 1, 2), (0.1, 2, 5), (0.1, 3, 8)], [(1, 7.3, 0.7), (2, 7.3, 0.7)]
    text = pose_text("poses.pdb", [(upright, -1), (flat, -2), ([(1, 2, 3)], -3), ([], -4)])
    assert scanned(mr.read_poses(write(tmp_path, "a.pdb", text))) == [
        (None, 3, None, -1),
        (0, None, 0, -2),
        (None, None, None, -3),
        (None, None, None, -4),
    ]


@pytest.mark.parametrize(
    ("name", "good", "bad", "faulty_text", "message"),
    [
        ("poses.pdbqt", "ENDMDL\n", "", "MODEL", "this MODEL has no ENDMDL"),
        ("poses.pdb", "MODEL", f"{ATOM_LINES}\nMODEL", "MODEL", "atoms stand before this MODEL"),
        ("poses.dlg", "  -6.000", "  -6,000", "-6,000", "expected x, y and z"),
        ("poses.sdf", "  3  1  0", "  4  1  0", "  1  2  1", "expected an atom"),
        ("poses.sdf", "  3  1  0", "  x  1  0", "\n  program", "this molecule has no line with"),
        ("poses.sdf", "M  END\n", "", "\n  program", "this molecule has no 'M  END'"),
        ("poses.sdf", "$$$$\n", "M  END\n", "M  END", r"no '\$\$\$\$' came before"),
        ("v3000.SDF", "COUNTS 3", "COUNTS 4", "name", "this molecule does not have the number"),
        (
            "poses.mol2",
            " 3 1\n",
            " 4 1\n",
            "@<TRIPOS>MOL",
            "this molecule does not have the number",
        ),
        ("poses.mol2", "4 -6", "4 ?", "?", "expected an atom's number, name"),
        ("poses.rows", " 2.5", "", "pose", "expected a name, x y z"),
        ("poses.rows", "pose_1", "0.25", "0.25", "expected a name, x y z"),
        ("poses.pdb", "CONECT 1 2\n", "CONECT 1 2\r", "CONECT", "a line ends with a lone CR"),
    ],
)
def test_a_parse_error_names_its_line(tmp_path, name, good, bad, faulty_text, message):
    pose = pose_text(name, [(ATOMS, -1)])
    text = pose * 2 + pose.replace(good, bad)
    line = text.count("\n", 0, text.rindex(faulty_text)) + 1
    table = mr.read_poses(write(tmp_path, name, text))
    for way in ways(200):
        with pytest.raises(mr.InputError, match=f"{name}, line {line}: {message}"):
            scanned(table, *way)


def test_a_file_of_another_format_is_refused(tmp_path):
    path = write(tmp_path, "a.txt", pose_text("poses.sdf", make_poses(3)))
    with pytest.raises(mr.InputError, match=r"the format of .*a.txt from its name; pass format="):
        mr.read_poses(path)
    for way in ways(100):
        with pytest.raises(mr.InputError, match=r"a.txt contains no poses in the dlg format"):
            scanned(mr.read_poses(path, format="dlg"), *way)


@pytest.mark.parametrize("name", WRITERS)
def test_damaged_files_give_the_same_outcome_on_any_number_of_ranks(tmp_path, name):
    rng, text = random.Random(name), pose_text(name, make_poses(3, atoms=3)).encode()
    for _ in range(25):
        start = rng.randrange(len(text))
        patch = rng.choice([b"", b"\n", b"\xff", b" ", b"-"])
        damaged = text[:start] + patch + text[start + rng.choice([0, 1, 9, 200, 9999]) :]
        table, outcomes = mr.read_poses(write(tmp_path, name, damaged)), []
        for way in (1, 1 << 20), (9, 64):
            try:
                outcomes.append(scanned(table, *way))
            except mr.InputError as error:
                outcomes.append(str(error))
        assert outcomes[0] == outcomes[1]


@needs_data
def test_one_docking_run_in_four_files():
    sdf, packed, mol2, pdb = (
        scanned(mr.read_poses(DATA / f"ligands/spyrmsd/1cbr_docking.{ending}"), ranks=3)
        for ending in ("sdf", "sdf.gz", "mol2", "pdb")
    )
    assert len(sdf) == 10 and sdf[0][3] == -9.06052 and packed == sdf
    assert [row[:3] for row in mol2] == [row[:3] for row in sdf]
    # PDB stores one decimal place fewer.
    np.testing.assert_allclose([row[:3] for row in pdb], [row[:3] for row in sdf], atol=1e-3)


@needs_data
@pytest.mark.parametrize("name", ["1fpu_ligand_flex_vina_out", "1iep_ligand_vina_out"])
def test_flexible_residues_are_not_the_ligand(tmp_path, name):
    text = (DATA / f"ligands/vina/{name}.pdbqt").read_text()
    expected = []
    for model in text.split("ENDMDL")[:-1]:
        lines = model.partition("BEGIN_RES")[0].splitlines()
        atoms = [tuple(map(float, line[30:54].split())) for line in lines if line[:4] == "ATOM"]
        expected.append((*slopes(atoms), float(model.split("RESULT:")[1].split()[0])))
    packed = write(tmp_path, "a.pdbqt.gz", gzip.compress(text.encode()))
    for path in DATA / f"ligands/vina/{name}.pdbqt", packed:
        np.testing.assert_allclose(scanned(mr.read_poses(path), ranks=3), expected, rtol=1e-12)
