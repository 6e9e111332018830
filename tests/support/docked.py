"""Writes molecules with real bond lengths in each pose format, as docking programs do."""

import random
from typing import NamedTuple

VINA = "REMARK VINA RESULT:    -7.500      0.000      0.000\n"


class Atom(NamedTuple):
    point: tuple
    type: str = "C"
    name: str = "C"
    residue: str = "UNL"
    number: int = 1
    chain: str = " "
    # Whether the atom has a bond to the one before it.
    is_bonded: bool = True


def chain(count, start=(0, 0, 0), seed=0, **fields):
    """Returns a zigzag of atoms along x, each about 1.5 angstroms from the last."""
    rng = random.Random(seed)
    offsets = [(1.25 * n, n % 2 * 0.7, rng.uniform(-0.2, 0.2)) for n in range(count)]
    points = [tuple(round(a + b, 3) for a, b in zip(start, o, strict=True)) for o in offsets]
    return [Atom(point, is_bonded=n > 0, **fields) for n, point in enumerate(points)]


def peptide(residues, start=(0, 30, 0), first=1, chain_name="A"):
    names = ["N", "CA", "C", "O"] * residues
    atoms = chain(len(names), start, residue="GLY", chain=chain_name)
    return [
        atom._replace(type=name[0], name=name, number=first + n // 4)
        for n, (atom, name) in enumerate(zip(atoms, names, strict=True))
    ]


def side_chain(start=(0, -9, 2), number=7):
    atoms = chain(3, start, residue="SER", number=number, chain="A")
    names = ["CA", "CB", "OG"]
    return [a._replace(type=name[0], name=name) for a, name in zip(atoms, names, strict=True)]


def water(start=(2, 5, 3), residue="HOH"):
    x, y, z = start
    points = {"O": start, "H1": (x + 0.9, y, z), "H2": (x - 0.3, y + 0.9, z)}
    return [Atom(p, name[0], name, residue, 301, "W", name == "H1") for name, p in points.items()]


def lone(point, type, name, **fields):
    return [Atom(point, type, name, is_bonded=False, **fields)]


def bonds(atoms):
    return [(n, n + 1) for n, atom in enumerate(atoms) if atom.is_bonded]


def atom_lines(atoms, tail=lambda atom: f"          {atom.type:>2}", first=1):
    return "".join(
        f"ATOM  {n:5} {' ' + a.name:4.4} {a.residue:3} {a.chain}{a.number:4}    "
        + "".join(f"{value:8.3f}" for value in a.point)
        + f"  1.00  0.00{tail(a)}\n"
        for n, a in enumerate(atoms, first)
    )


def typed_lines(atoms):
    return atom_lines(atoms, lambda atom: f"    +0.000 {atom.type:2}")


def tree(atoms):
    return f"ROOT\n{typed_lines(atoms)}ENDROOT\nTORSDOF 0\n"


def flexible(atoms):
    return f"BEGIN_RES SER A   7\nROOT\n{typed_lines(atoms)}ENDROOT\nEND_RES SER A   7\n"


def model(body, remarks=VINA):
    return f"MODEL 1\n{remarks}{body}ENDMDL\n"


def log(text):
    return "".join(f"DOCKED: {line}" for line in text.splitlines(True))


def pdb(atoms, scored=True, conect=True):
    lines = atom_lines(atoms) + "".join(f"CONECT{a:5}{b:5}\n" for a, b in bonds(atoms) * conect)
    return model(lines) if scored else f"{lines}END\n"


def items(data):
    return "".join(f">  <{name}>\n{value}\n\n" for name, value in data.items())


def sdf(atoms, scored=True, data=None):
    lines = ["".join(f"{v:10.4f}" for v in a.point) + f" {a.type:3} 0  0\n" for a in atoms]
    lines += [f"{a:3}{b:3}  1  0\n" for a, b in bonds(atoms)]
    counts = f"{len(atoms):3}{len(bonds(atoms)):3}  0  0  0  0  0  0  0  0999 V2000"
    data = data or ({"minimizedAffinity": -7.5} if scored else {})
    return f"name\n\n\n{counts}\n{''.join(lines)}M  END\n{items(data)}$$$$\n"


def sdf_3000(atoms, scored=True):
    lines = ["BEGIN CTAB", f"COUNTS {len(atoms)} {len(bonds(atoms))} 0 0 0", "BEGIN ATOM"]
    # Numbers that are not consecutive are allowed.
    lines += ["{} {} {} {} {} 0".format(2 * n, a.type, *a.point) for n, a in enumerate(atoms, 1)]
    lines += ["END ATOM", "BEGIN BOND"]
    lines += [f"{n} 1 {2 * a} {2 * b}" for n, (a, b) in enumerate(bonds(atoms), 1)]
    table = "".join(f"M  V30 {line}\n" for line in [*lines, "END BOND", "END CTAB"])
    head = "name\n\n\n  0  0  0     0  0            999 V3000\n"
    return f"{head}{table}M  END\n{items({'minimizedAffinity': -7.5} if scored else {})}$$$$\n"


def comments(data):
    return "".join(f"########## {name:>35}: {value:>19}\n" for name, value in data.items())


def mol2(atoms, scored=True, head=None):
    lines = [
        f"{n:7} {a.name:8}{''.join(f'{v:10.4f}' for v in a.point)} {a.type:5}"
        f" {a.number:3}  {a.residue}{a.number:<4} 0.0000\n"
        for n, a in enumerate(atoms, 1)
    ]
    lines += ["@<TRIPOS>BOND\n", *(f"{a:6}{a:6}{b:6}    1\n" for a, b in bonds(atoms))]
    head = head or comments({"Grid_Score": -7.5} if scored else {})
    counts = f"{len(atoms)} {len(bonds(atoms))}\nSMALL\nNO_CHARGES\n"
    return f"{head}\n@<TRIPOS>MOLECULE\nname\n{counts}\n@<TRIPOS>ATOM\n{''.join(lines)}"


# The formats that have no torsion tree, by the name of a file.
PLAIN_WRITERS = {"a.pdb": pdb, "a.sdf": sdf, "v3000.sdf": sdf_3000, "a.mol2": mol2}


def sample_records():
    """Returns records of each format that between them reach every rule for finding ligands."""
    ligand, other = chain(4), chain(3, (0, 9, 1), number=2)
    odd = lone((5, 0.7, 0), "*", "C") + lone((1, 3, 0), "W", "WAT") + lone((0, 1, 1), "G0", "G")
    pocket = peptide(2) + peptide(2, (0, 40, 0), 9)
    molecules = [ligand, ligand + water() + odd, ligand + other + side_chain(), pocket, peptide(80)]
    molecules.append([atom._replace(name=atom.type) for atom in side_chain()])
    records = {"pdb": [], "sdf": [], "mol2": []}
    for name, writer in PLAIN_WRITERS.items():
        written = [writer(atoms, scored) for atoms in molecules for scored in (True, False)]
        records[name.partition(".")[2]] += written
    records["pdb"].append(pdb(ligand).replace(" UNL", "AUNL") + pdb(ligand).replace(" UNL", "BUNL"))
    data = {"REMARK": VINA[6:-1], "TORSDO": "F 0\nF 0", "BEGIN_": "RES", "SCORE.INTER": 1}
    meeko = {"meeko": '{"is_sidechain": [false, false, true], "free_energy": -1}'}
    records["sdf"] += [sdf(atoms, data=d) for atoms in molecules for d in (data, meeko)]
    head = "".join(f"##########\t{name}:\t{value}\n" for name, value in data.items())
    records["mol2"] += [f"{mol2(m, head=head)}@<TRIPOS>COMMENT\n{items(meeko)}" for m in molecules]
    bodies = [tree(m) + tree(other) for m in molecules] + [flexible(m) for m in molecules]
    records["pdbqt"] = [*bodies, *map(model, bodies)]
    records["dlg"] = list(map(log, records["pdbqt"]))
    return records
