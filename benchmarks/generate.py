"""Write the benchmarks' inputs, the same bytes for the same seed.

python generate.py words   OUT.txt   --count 100000000 --vocabulary 1000000
python generate.py english OUT.txt   --count 100000000 --vocabulary 1000000
python generate.py points  OUT.txt   --count 16777216     (or OUT.npy)
python generate.py poses   OUT.pdbqt --count 1000000
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

BLOCK = 1 << 21
LETTERS = np.frombuffer(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", np.uint8)
WORDS_PER_LINE = 16

# Each letter about as often as in a hundred letters of English.
ENGLISH_LETTERS = np.frombuffer(
    b"eeeeeeeeeeeetttttttttaaaaaaaaoooooooiiiiiiinnnnnnnssssss"
    b"hhhhhhrrrrrrddddllllcccuuummwwffggyyppbvkjxqz",
    np.uint8,
)
LONGEST_WORD = 40

ATOMS = 20
POSES_PER_BLOCK = 1 << 14
PLANTED_SHARE = 0.05


def zipf(count: int, weights: NDArray[np.float64], rng: np.random.Generator) -> Iterator[NDArray]:
    """Blocks of draws from the places of `weights`."""
    cumulative = np.cumsum(weights)
    for start in range(0, count, BLOCK):
        yield np.searchsorted(cumulative, rng.random(min(BLOCK, count - start)) * cumulative[-1])


def words(out: Path, count: int, vocabulary: int, rng: np.random.Generator) -> None:
    """Five-letter words, Zipf-distributed with exponent 1."""
    ids = rng.choice(len(LETTERS) ** 5, vocabulary, replace=False)
    spelled = np.full((vocabulary, 6), ord(" "), np.uint8)
    for place in range(5):
        ids, letter = np.divmod(ids, len(LETTERS))
        spelled[:, place] = LETTERS[letter]
    with out.open("wb") as file:
        for draws in zipf(count, 1.0 / np.arange(1, vocabulary + 1), rng):
            block = spelled[draws]
            block[WORDS_PER_LINE - 1 :: WORDS_PER_LINE, 5] = ord("\n")
            block[-1, 5] = ord("\n")
            file.write(block.tobytes())


def english(out: Path, count: int, vocabulary: int, rng: np.random.Generator) -> None:
    """Words of 1 to 40 bytes, the common ones short, some not ASCII, in lines of any length.

    Short words may be drawn twice, so there are somewhat fewer than `vocabulary`.
    """
    ranks = np.arange(1, vocabulary + 1)
    typical = np.interp(np.log10(ranks), [0, 1, 2, 3, 4, 6], [2.4, 2.4, 3.7, 5.8, 7.4, 9.5])
    lengths = np.rint(typical * rng.lognormal(0, 0.33, vocabulary)).clip(1, LONGEST_WORD)
    # Each word is stored with the blank that follows it.
    offsets = np.concatenate([[0], np.cumsum(lengths + 1)]).astype(np.int64)
    text = rng.choice(ENGLISH_LETTERS, offsets[-1])
    text[offsets[1:] - 1] = ord(" ")
    accented = offsets[:-1][(lengths > 4) & (rng.random(vocabulary) < 0.02)]
    text[accented + 1], text[accented + 2] = "é".encode()
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    spelled = pa.Array.from_buffers(pa.large_binary(), vocabulary, buffers)
    with out.open("wb") as file:
        for draws in zipf(count, (ranks + 1.0) ** -1.1, rng):
            _, starts, letters = spelled.take(draws).buffers()
            ends = np.frombuffer(starts, np.int64)[1 : len(draws) + 1]
            block = np.frombuffer(letters, np.uint8)[: ends[-1]].copy()
            block[ends[rng.random(len(ends)) < 1 / 12] - 1] = block[-1] = ord("\n")
            file.write(block.tobytes())


def points(out: Path, count: int, rng: np.random.Generator) -> None:
    """A normal cloud (sigma 0.5) inside the cube [-4, 4]^3, to seven decimals."""
    cloud = rng.normal([0.3, -0.2, 0.1], 0.5, (count, 3)).clip(-3.99, 3.99).round(7)
    if out.suffix == ".npy":
        np.save(out, cloud)
        return
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")
    pyarrow.csv.write_csv(pa.table(dict(zip("xyz", cloud.T, strict=True))), out, options)


def poses(out: Path, count: int, rng: np.random.Generator) -> None:
    """A ligand of 20 atoms in Vina's format, turned at random, but one pose in 20 turned alike."""
    ligand = np.cumsum(rng.normal([0.7, 0.2, 0.1], 0.8, (ATOMS, 3)), axis=0)
    ligand -= ligand.mean(axis=0)
    binding = rng.normal(size=4)
    head = "MODEL 00000000\nREMARK VINA RESULT:   00000000      0.000      0.000\nROOT\n"
    atoms = [
        f"ATOM  {atom + 1:5}  C   LIG L   1    {'0' * 24}  1.00  0.00     0.038 C \n"
        for atom in range(ATOMS)
    ]
    template = np.frombuffer(f"{head}{''.join(atoms)}ENDROOT\nTORSDOF 0\nENDMDL\n".encode(), "u1")
    coordinates = len(head) + len(atoms[0]) * np.arange(ATOMS)[:, None] + np.arange(30, 54)
    with out.open("wb") as file:
        for start in range(0, count, POSES_PER_BLOCK):
            size = min(POSES_PER_BLOCK, count - start)
            planted = rng.random(size) < PLANTED_SHARE
            turns = rng.normal(size=(size, 4))
            turns[planted] = binding + 0.01 * turns[planted]
            placed = turned(ligand, turns) + rng.normal(15, 3, (size, 1, 3))
            block = np.tile(template, (size, 1))
            block[:, 6:14] = printed(np.arange(start, start + size) + 1, decimals=0)
            block[:, 37:45] = printed(rng.normal(-6, 1, size) - 3 * planted, decimals=3)
            block[:, coordinates] = printed(placed, decimals=3).reshape(size, ATOMS, 24)
            file.write(block.tobytes())


def turned(atoms: NDArray[np.float64], quaternions: NDArray[np.float64]) -> NDArray[np.float64]:
    unit = (quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True))[:, None]
    twist = 2 * np.cross(unit[..., 1:], atoms)
    return atoms + unit[..., :1] * twist + np.cross(unit[..., 1:], twist)


def printed(values: NDArray, decimals: int) -> NDArray[np.uint8]:
    """The bytes of `%8.{decimals}f` for each value."""
    rest = np.rint(np.abs(values) * 10**decimals).astype(np.int32)
    sign = np.where(values < 0, ord("-"), ord(" ")).astype(np.uint8)
    text = np.full((*values.shape, 8), ord("."), np.uint8)
    places = [place for place in range(7, -1, -1) if not decimals or place != 7 - decimals]
    for done, place in enumerate(places):
        is_digit = (rest > 0) | (done <= decimals)
        text[..., place] = np.where(is_digit, ord("0") + rest % 10, sign)
        sign[~is_digit] = ord(" ")
        rest //= 10
    return text


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kind", choices=["words", "english", "points", "poses"])
    parser.add_argument("out", type=Path)
    parser.add_argument("--count", type=int, required=True)
    parser.add_argument("--vocabulary", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    if args.kind in ("words", "english"):
        (words if args.kind == "words" else english)(args.out, args.count, args.vocabulary, rng)
    else:
        (points if args.kind == "points" else poses)(args.out, args.count, rng)


if __name__ == "__main__":
    main()
