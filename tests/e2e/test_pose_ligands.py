"""Tests which atoms of a record count as a ligand, in every format and however a file is split."""

import gzip
import random

import numpy as np
import pytest
from docked import (
    PLAIN_WRITERS,
    VINA,
    Atom,
    atom_lines,
    chain,
    flexible,
    log,
    lone,
    model,
    mol2,
    pdb,
    peptide,
    sample_records,
    sdf,
    side_chain,
    tree,
    typed_lines,
    water,
)
from poses import slopes
from scanning import scanned, write

import mrgraph as mr
from mrgraph.apps.octree._formats import format_of

LIGAND, OTHER = chain(5), chain(4, (1, 8, -3), seed=1, number=2)
UNNAMED_SERINE = [atom._replace(name=atom.type) for atom in side_chain()]
WAYS = [(1, 1 << 20), (3, 97), (11, 1 << 20)]
plain_formats = pytest.mark.parametrize(("name", "writer"), PLAIN_WRITERS.items())


@pytest.fixture
def check(tmp_path):
    def check(name, text, *ligands, energy=-7.5):
        table = mr.read_poses(write(tmp_path, name, text))
        expected = [(*slopes([atom.point for atom in atoms]), energy) for atoms in ligands]
        for way in WAYS:
            found = np.array(scanned(table, *way), float)
            np.testing.assert_allclose(found, np.array(expected, float), atol=1e-9)

    return check


@pytest.fixture
def refused(tmp_path):
    def refused(name, text, message):
        table = mr.read_poses(write(tmp_path, name, text))
        for way in WAYS:
            with pytest.raises(mr.InputError, match=f"{name}.*{message}"):
                scanned(table, *way)

    return refused


def test_waters_and_pseudo_atoms_of_autodock_are_left_out(check):
    types = ["CG0", "CG12", "G", "A", "OA"]
    ring = [atom._replace(type=type) for atom, type in zip(LIGAND, types, strict=True)]
    extra = [Atom((n, 2, 1), t, "G") for n, t in enumerate(["G0", "G3", "G12", "W"])]
    text = model(tree([*ring[:2], *extra, *ring[2:], *water()])) * 2
    for name, content in [("a.pdbqt", text), ("a.pdb", text), ("a.dlg", log(text))]:
        check(name, content, LIGAND, LIGAND)
    check("a.pdbqt.gz", gzip.compress(text.encode()), LIGAND, LIGAND)


@plain_formats
def test_waters_ions_and_dummies_are_left_out(check, name, writer):
    salt = lone((3, -4, 1), "Na", "NA", residue=" NA", number=302)
    pseudo = [Atom((5.5, 0.8, 0.3), "LP", "LP1"), *lone((2, 1.9, 0), "Du", "DU")]
    hydration = lone((1, -3, 0), "W", "WAT")
    molecules = [LIGAND + water(), water()[:1] + LIGAND + salt, LIGAND + pseudo + hydration, LIGAND]
    check(name, "".join(map(writer, molecules)), *[LIGAND] * 4)


def test_waters_and_dummies_are_known_by_type_or_by_name_alone(check):
    check("a.mol2", mol2([*LIGAND, Atom((6, 1, 0), "O.t3p", "O")]), LIGAND)
    check("a.pdbqt", model(tree(LIGAND + lone((6, 1, 0), "OW", "O"))), LIGAND)
    atoms = LIGAND + water((6, 1, 0), "SOL") + lone((1, 1, 1), "", "LP1")
    check("a.pdb", model(atom_lines(atoms, lambda atom: "")), LIGAND)


@plain_formats
def test_metals_and_atoms_with_lost_bonds_stay(check, name, writer):
    broken = [atom._replace(is_bonded=atom.is_bonded and n != 2) for n, atom in enumerate(LIGAND)]
    atoms = broken + lone((6.9, 0.3, 0.4), "W", "W1")
    check(name, writer(atoms, False), atoms, energy=None)


def test_ring_carbons_that_open_babel_made_dummies_stay(check):
    def ring(type):
        return [*LIGAND[:4], LIGAND[4]._replace(type=type, is_bonded=False)]

    check("a.pdb", pdb(ring("*")), LIGAND)
    check("a.mol2", mol2(ring("Du")), LIGAND)
    check("a.sdf", sdf(ring("*"), data={"REMARK": VINA[6:-1], "TORSDO": "F 2"}), LIGAND)
    check("a.sdf", sdf(ring("*")), LIGAND[:4])


def test_each_ligand_of_a_model_is_a_pose(check):
    text = model(tree(LIGAND) + tree(OTHER) + flexible(side_chain())) * 2
    check("a.pdbqt", text, LIGAND, OTHER, LIGAND, OTHER)
    check("a.pdb", pdb(LIGAND + OTHER, conect=False), LIGAND, OTHER)
    same_residue = [atom._replace(number=1) for atom in OTHER]
    check(
        "a.pdb",
        model(f"{atom_lines(LIGAND)}TER\n{atom_lines(same_residue, first=6)}"),
        LIGAND,
        OTHER,
    )
    check("a.pdb", model(atom_lines(LIGAND) + atom_lines(same_residue)), LIGAND, OTHER)


def test_the_doubled_model_lines_of_open_babel_are_read(check, refused):
    check("a.pdb", f"MODEL        1\n{pdb(LIGAND)}" * 2 + "END\n", LIGAND, LIGAND)
    refused("a.pdb", f"MODEL 1\n{VINA}{pdb(LIGAND)}", "line 1: this MODEL has no ENDMDL")


def test_only_the_first_location_of_an_atom_counts(check):
    def located(atoms, letter):
        named = [atom._replace(name=f"C{n}", number=1) for n, atom in enumerate(atoms)]
        return [line[:16] + letter + line[17:] for line in atom_lines(named).splitlines(True)]

    first, second = located(LIGAND, "A"), located(chain(5, (0, 0.4, 1), seed=2), "B")
    check("a.pdb", model("".join(first + second[2:])) * 2, LIGAND, LIGAND)
    check("a.pdb", model("".join(map(str.__add__, first, second))), LIGAND)
    check("a.pdb", model("".join(first[:2] + located(LIGAND, "B")[2:])), LIGAND)


@plain_formats
def test_each_molecule_of_a_record_is_a_pose(check, name, writer):
    pair, whole = LIGAND + [atom._replace(number=1) for atom in OTHER], chain(9)
    check(name, writer(pair) + writer(whole) + writer(pair), LIGAND, OTHER, whole, LIGAND, OTHER)


def test_residues_that_touch_are_one_ligand(check):
    sugars = [atom._replace(number=n // 3) for n, atom in enumerate(chain(9, residue="NAG"))]
    check("a.pdb", pdb(sugars, conect=False), sugars)


def test_side_chains_are_left_out_after_a_conversion(check, refused):
    atoms = LIGAND + side_chain()
    check("a.pdb", pdb(atoms), LIGAND)
    check("a.mol2", mol2(atoms), LIGAND)
    babel = {"REMARK": VINA[6:-1], "TORSDO": "F 2", "BEGIN_": "RES SER A 7"}
    check("a.sdf", sdf(atoms, data=babel), LIGAND)
    meeko = '{"is_sidechain": [%s], "free_energy": -7.5}'
    text = sdf(side_chain() + LIGAND + OTHER, data={"meeko": meeko % "true, false, false"})
    check("a.sdf", text, LIGAND, OTHER)
    refused("a.sdf", sdf(chain(8), data=babel), "cannot be told apart")
    refused("a.sdf", sdf(side_chain(), data={"meeko": meeko % "true"}), "only a flexible side")


def test_a_covalent_ligand_is_the_residue_that_is_more_than_a_side_chain(check, refused):
    covalent = side_chain() + chain(4, (3.75, -8.3, 2), residue="SER", number=7, chain="A")
    plain = flexible(side_chain((0, 9, 9), 8))
    text = model(flexible(covalent)) + model(plain + flexible(covalent))
    check("a.dlg", log(text), covalent, covalent)
    check("a.pdbqt", model(tree([]) + flexible(covalent)), covalent)
    refused("a.pdbqt", model(flexible(covalent) + flexible(LIGAND)), "more than one could be")
    refused("a.pdbqt", model(plain), "only flexible side chains")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("flex.pdbqt", flexible(side_chain())),
        ("flex.pdbqt", model(flexible(side_chain()), "") * 2),
        ("flex.pdb", model(atom_lines(side_chain()), "") * 2),
        ("flex.mol2", mol2(side_chain(), False)),
        ("smina.pdbqt", model(tree(UNNAMED_SERINE), "")),
        ("smina.mol2", mol2(UNNAMED_SERINE, False)),
        ("waters.pdb", pdb(water(), False)),
    ],
)
def test_side_chains_or_waters_alone_are_no_pose(refused, name, text):
    refused(name, text, "contains no poses")


@plain_formats
def test_a_receptor_is_refused(refused, name, writer):
    text = writer(peptide(90), False)
    refused(name, text, "line [12]: this looks like a receptor")
    refused(name, text + writer(LIGAND, False), "line [12]: this looks like a receptor")
    refused(name, writer(LIGAND) + text + writer(LIGAND), "looks like a receptor")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("rigid.pdbqt", typed_lines(peptide(3))),
        ("unnamed.pdbqt", typed_lines(chain(301))),
        ("with_torsions.pdbqt", tree(peptide(60))),
        ("ensemble.pdb", model(atom_lines(peptide(60)), "") * 2),
        ("pocket.pdb", pdb(peptide(2) + peptide(3, (0, 40, 0), 17), False, False)),
        ("complex.pdb", pdb(peptide(8) + LIGAND, conect=False)),
        ("covalent.pdb", pdb(peptide(40) + chain(3, (0, 28.5, 0)))),
        ("complex.mol2", mol2(peptide(8) + LIGAND)),
        ("rna.mol2", mol2([a._replace(residue="U") for a in peptide(40)], False)),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_other_forms_of_a_receptor_are_refused(refused, name, text):
    refused(name, text, "looks like a receptor")


@pytest.mark.parametrize("name", ["a.sdf", "v3000.sdf", "a.mol2"])
def test_a_receptor_ahead_of_scored_poses_is_skipped(check, name):
    writer = PLAIN_WRITERS[name]
    check(name, writer(peptide(90), False) + writer(LIGAND) + writer(OTHER), LIGAND, OTHER)


@plain_formats
def test_a_peptide_is_a_ligand(check, name, writer):
    check(name, writer(peptide(90)), peptide(90))
    check(name, writer(peptide(12), False), peptide(12), energy=None)


def test_a_whole_amino_acid_is_a_ligand(check):
    types = zip(chain(7, residue="SER"), "NCCOOCO", strict=True)
    serine = [atom._replace(type=type, name=type) for atom, type in types]
    check("a.mol2", mol2(serine, False), serine, energy=None)


def test_a_torsion_tree_is_the_ligand(check):
    atoms = random.Random(0).sample(peptide(60), 240)
    check("a.pdbqt", model(tree(atoms)), atoms)
    check("a.pdbqt", tree(peptide(5)), peptide(5), energy=None)
    check("a.pdbqt", model(typed_lines(peptide(60)) + tree(LIGAND) + typed_lines(OTHER)), LIGAND)


@pytest.mark.parametrize("seed", range(3))
def test_coordinates_that_overflow_their_columns_are_read_in_full(check, seed):
    rng, sizes = random.Random(seed), [0, 998, -998, 9998, -9998, 99998, -99998, 123456]
    ligands = [chain(5, rng.choices(sizes, k=3)) for _ in range(30)]
    waters = [lone(atoms[0].point, "W", "O") for atoms in ligands]
    text = "".join(model(tree(a + b)) for a, b in zip(ligands, waters, strict=True))
    check("a.dlg", log(text), *ligands)
    check("a.pdb", "".join(map(pdb, ligands)).replace("  1.00", "100.00"), *ligands)
    check("a.sdf", "".join(map(sdf, ligands)), *ligands)
    check("a.mol2", "".join(map(mol2, ligands)), *ligands)


def test_coordinates_that_another_field_has_moved_are_read_in_full(check):
    atoms = chain(5, (-100, -200, 300))
    check("a.pdb", model(atom_lines(atoms, first=99998)), atoms)
    check("a.pdb", model(atom_lines(atoms).replace("1    -", "1   -")), atoms)
    check("a.pdb", model(atom_lines(LIGAND).replace("UNL ", "LIGAND ")), LIGAND)


def test_values_that_were_lost_to_an_overflow_are_refused(refused):
    refused("a.pdb", pdb(LIGAND).replace("   1.250", "*" * 8), "line 4: .* written as asterisks")
    refused("a.sdf", sdf(LIGAND).replace("    1.2500", "*" * 10), "line 6: .* as asterisks")
    refused("a.sdf", sdf(chain(1001)), "does not have the number of atoms")


@pytest.mark.parametrize("name", ["a.sd", "a.MOL", "a.mdl", "a.ent", "a.dok", "a.ml2", "a.sy2"])
def test_other_suffixes(check, name):
    text = PLAIN_WRITERS[f"a.{format_of(name)}"](LIGAND)
    check(name, text.replace("\n", "\r"), LIGAND)
    check(f"{name}.gz", gzip.compress(text.encode()), LIGAND)


@pytest.mark.parametrize("suffix", ["pdb", "pdbqt", "dlg", "sdf", "mol2"])
def test_any_mix_of_records_has_one_outcome_however_it_is_split(tmp_path, suffix):
    rng, records = random.Random(suffix), [r for r in sample_records()[suffix] if len(r) < 5000]
    for _ in range(20):
        lines = "".join(rng.choices(records, k=3)).splitlines(True)
        lines[rng.randrange(len(lines))] = rng.choice(["", *lines])
        table, outcomes = mr.read_poses(write(tmp_path, f"a.{suffix}", "".join(lines))), []
        for way in WAYS:
            try:
                outcomes.append(scanned(table, *way))
            except mr.InputError as error:
                outcomes.append(str(error))
        assert outcomes[1:] == outcomes[:-1]
