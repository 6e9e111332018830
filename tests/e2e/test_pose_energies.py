"""Tests that each docking program's score is found, also after a conversion to another format."""

import pytest
from docked import VINA, chain, comments, items, model, mol2, sdf, tree
from scanning import scanned, write

import mrgraph as mr

LIGAND = chain(3)
AUTODOCK = "USER    Estimated Free Energy of Binding    =  -7.50 kcal/mol  [=(1)+(2)+(3)-(4)]"


def check(tmp_path, name, scored, unscored, energy=-7.5):
    table = mr.read_poses(write(tmp_path, name, (scored + unscored) * 2))
    for way in (1, 1 << 20), (13, 50):
        assert [row[3] for row in scanned(table, *way)] == [energy, None] * 2


@pytest.mark.parametrize(
    "remarks",
    [
        f"{VINA}REMARK INTER + INTRA:  -9.000\n",
        "REMARK VINA RESULT:-7.500      0.000      0.000\n",
        f"REMARK minimizedAffinity -7.5\n{VINA.replace('7', '3')}",
        "REMARK minimizedAffinity -7.5REMARK CNNscore 0.5REMARK CNNaffinity 4.5\n",
        "REMARK CNNscore 0.5REMARK minimizedAffinity -7.5REMARK CNNaffinity 4.5\n",
        "REMARK minimizedAffinity -0.75e1",  # ROOT follows on the same line.
        "REMARK minimizedAffinity -7.5COMPND    ligand\n",
        "REMARK Docking time: 1.5 min\nREMARK Cluster   1 of Poses:  4 Score: -7.50 kcal/mol\n",
        f"USER    Run = 1\n{AUTODOCK}\n",
    ],
)
def test_remarks(tmp_path, remarks):
    check(tmp_path, "a.pdbqt", model(tree(LIGAND), remarks), model(tree(LIGAND), ""))


@pytest.mark.parametrize(
    ("data", "energy"),
    [
        ({"CNNscore": 0.5, "energy": 3, "minimizedAffinity": -7.5, "CNNaffinity": 4}, -7.5),
        ({"meeko": '{"is_sidechain": [false], "free_energy": -7.5, "internal_energy": 1}'}, -7.5),
        ({"meeko": '{\n "intermolecular_energy": -9,\n "free_energy": -7.5\n}'}, -7.5),
        ({"meeko": '{"is_sidechain": [false]}', "score": -7.5}, -7.5),
        ({"Energy": 3, "Uni-Dock RESULT": "ENERGY=  -7.500  LOWER_BOUND=  0.000\nINTER: 1"}, -7.5),
        ({"vina_intra_inter": -9, "vina_binding_free_energy": -7.5}, -7.5),
        ({"MODEL": 1, "REMARK": f" Name = a\n{VINA[6:]} INTER: -9", "TORSDO": "F 0"}, -7.5),
        ({"REMARK": " minimizedAffinity -7.5REMARK CNNscore 0.5"}, -7.5),
        ({"USER": f"    Run = 1\n{AUTODOCK[4:]}"}, -7.5),
        ({"DOCKED": f": MODEL 1\n: USER\n: {AUTODOCK}"}, -7.5),
        ({"REMARK": " 3 active torsions:", "affinity": -7.5}, -7.5),
        ({"r_i_glide_gscore": -8, "r_i_docking_score": -7.5, "r_i_glide_energy": -40}, -7.5),
        ({"r_i_glide_emodel": -60, "r_i_glide_gscore": -7.5}, -7.5),
        ({"Energy": 3, "SCORE": -7.5, "SCORE.INTER": -9, "SCORE.INTRA": 1.5}, -7.5),
        ({"score": 3, "Energy": -7.5}, -7.5),
        ({"Gold.PLP.PLP": -6, "Gold.PLP.Fitness": 7.5}, -7.5),
        ({"FRED Chemgauss4 score": -7.5}, -7.5),
        ({"TOTAL_SCORE": -7.5, "SCORE_RB_PEN": -3}, -7.5),
        ({"Descriptor_Score": -7.5, "Grid_Score": -5}, -7.5),
        ({"Total_Score": 7.5}, None),
        ({"minimizedAffinity": "-7,5", "energy": 3}, None),
    ],
)
def test_data_items(tmp_path, data, energy):
    check(tmp_path, "a.sdf", sdf(LIGAND, data=data), sdf(LIGAND, False), energy)
    plain = mol2(LIGAND, False)
    check(tmp_path, "a.mol2", f"{plain}@<TRIPOS>COMMENT\n{items(data)}", plain, energy)
    babel = "".join(f"##########\t{name}:\t{value}\n" for name, value in data.items())
    check(tmp_path, "a.mol2", mol2(LIGAND, head=babel), plain, energy)


@pytest.mark.parametrize(
    "data",
    [
        {"Name": "a", "Grid_Score": -7.5, "Grid_vdw_energy": -5, "Internal_energy_repulsive": 2},
        {"Descriptor_Score": -7.5, "Grid_Score": -5, "Footprint_Similarity_Score": 2},
        {"Continuous_Score": -7.5, "Hawkins_GBSA_Score": -5},
        {"Footprint_Similarity_Score": -7.5, "FPS_vdw_energy": -5},
        {"SA_Score": 3, "Grid Score": -7.5},
        {"Energy score": -7.5},
        {"Electrostatic": -2, "Total Energy": -7.5, "Ligand Energy": 1},
    ],
)
def test_comments_of_dock(tmp_path, data):
    check(tmp_path, "a.mol2", mol2(LIGAND, head=comments(data)), mol2(LIGAND, False))
