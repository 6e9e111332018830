"""Writes the benchmarks' inputs. The same seed always gives the same bytes.

python generate.py words   OUT.txt   --count 100000000 --vocabulary 1000000
python generate.py english OUT.txt   --count 100000000 --vocabulary 1000000
python generate.py points  OUT.txt   --count 16777216     (or OUT.npy)
python generate.py poses   OUT.pdbqt --count 1000000     (or clustered-poses)
python generate.py logs    OUT       --count 10000 --originals FOLDER
python generate.py hdf5    OUT.h5    --count 268435456 --compression gzip
"""

import argparse
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray
from zlib_ng import gzip_ng

WORDS_PER_BLOCK = 1 << 21
LETTERS = np.frombuffer(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", np.uint8)
WORDS_PER_LINE = 16

# Each letter appears about as often as it does in a hundred letters of English.
ENGLISH_LETTERS = np.frombuffer(
    b"eeeeeeeeeeeetttttttttaaaaaaaaoooooooiiiiiiinnnnnnnssssss"
    b"hhhhhhrrrrrrddddllllcccuuummwwffggyyppbvkjxqz",
    np.uint8,
)
LONGEST_WORD = 40

ATOMS = 20
POSES_PER_BLOCK = 1 << 14
CLUSTER_FRACTION = 0.05
CLUSTERS = 3000
ATOM_TYPES = ["C", "C", "A", "A", "A", "N", "OA", "HD"]
LOGS_PER_FOLDER = 1000
CHUNK_ROWS = 1 << 17


def weighted_draws(
    count: int, weights: NDArray[np.float64], rng: np.random.Generator
) -> Iterator[NDArray]:
    """Yields blocks of random indices. Each index is drawn in proportion to its weight."""
    cumulative = np.cumsum(weights)
    for start in range(0, count, WORDS_PER_BLOCK):
        size = min(WORDS_PER_BLOCK, count - start)
        yield np.searchsorted(cumulative, rng.random(size) * cumulative[-1])


def words(out: Path, count: int, vocabulary: int, rng: np.random.Generator) -> None:
    """Writes five-letter words. Their frequencies follow Zipf's law with exponent 1."""
    ids = rng.choice(len(LETTERS) ** 5, vocabulary, replace=False)
    spellings = np.full((vocabulary, 6), ord(" "), np.uint8)
    for column in range(5):
        ids, letter = np.divmod(ids, len(LETTERS))
        spellings[:, column] = LETTERS[letter]
    with out.open("wb") as file:
        for draws in weighted_draws(count, 1.0 / np.arange(1, vocabulary + 1), rng):
            block = spellings[draws]
            block[WORDS_PER_LINE - 1 :: WORDS_PER_LINE, 5] = ord("\n")
            block[-1, 5] = ord("\n")
            file.write(block.tobytes())


def english(out: Path, count: int, vocabulary: int, rng: np.random.Generator) -> None:
    """Writes English-like words of 1 to 40 bytes, in lines of varying length.

    Common words are short, and some words are not ASCII. Two short words may be spelled the same,
    so the number of distinct words is somewhat below `vocabulary`.
    """
    zipf_ranks = np.arange(1, vocabulary + 1)
    medians = np.interp(np.log10(zipf_ranks), [0, 1, 2, 3, 4, 6], [2.4, 2.4, 3.7, 5.8, 7.4, 9.5])
    lengths = np.rint(medians * rng.lognormal(0, 0.33, vocabulary)).clip(1, LONGEST_WORD)
    # Each word is stored with the space that follows it.
    offsets = np.concatenate([[0], np.cumsum(lengths + 1)]).astype(np.int64)
    text = rng.choice(ENGLISH_LETTERS, offsets[-1])
    text[offsets[1:] - 1] = ord(" ")
    accented = offsets[:-1][(lengths > 4) & (rng.random(vocabulary) < 0.02)]
    text[accented + 1], text[accented + 2] = "é".encode()
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    spellings = pa.Array.from_buffers(pa.large_binary(), vocabulary, buffers)
    with out.open("wb") as file:
        for draws in weighted_draws(count, (zipf_ranks + 1.0) ** -1.1, rng):
            _, starts, letters = spellings.take(draws).buffers()
            ends = np.frombuffer(starts, np.int64)[1 : len(draws) + 1]
            block = np.frombuffer(letters, np.uint8)[: ends[-1]].copy()
            block[ends[rng.random(len(ends)) < 1 / 12] - 1] = block[-1] = ord("\n")
            file.write(block.tobytes())


def points(out: Path, count: int, rng: np.random.Generator) -> None:
    """Writes normally distributed points (sigma 0.5) in the cube [-4, 4]^3, to seven decimals."""
    cloud = rng.normal([0.3, -0.2, 0.1], 0.5, (count, 3)).clip(-3.99, 3.99).round(7)
    if out.suffix == ".npy":
        np.save(out, cloud)
        return
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")
    pyarrow.csv.write_csv(pa.table(dict(zip("xyz", cloud.T, strict=True))), out, options)


def poses(out: Path, count: int, rng: np.random.Generator) -> None:
    """Writes poses of a 20-atom ligand in Vina's format.

    Most poses are rotated at random. One in 20 has nearly the same rotation, which makes a cluster.
    """
    ligand, cluster_rotation = random_ligand(rng), rng.normal(size=4)

    def place(size: int) -> tuple[NDArray, NDArray]:
        in_cluster = rng.random(size) < CLUSTER_FRACTION
        rotations = rng.normal(size=(size, 4))
        rotations[in_cluster] = cluster_rotation + 0.01 * rotations[in_cluster]
        placed = rotate(ligand, rotations) + rng.normal(15, 3, (size, 1, 3))
        return placed, rng.normal(-6, 1, size) - 3 * in_cluster

    write_poses(out, count, ["C"] * ATOMS, place)


def clustered_poses(out: Path, count: int, rng: np.random.Generator) -> None:
    """Writes poses that lie close around 3,000 random ones, which overlap in one pocket."""
    centres = rotate(random_ligand(rng), rng.normal(size=(CLUSTERS, 4)))
    centres += rng.normal(15, 4, (CLUSTERS, 1, 3))

    def place(size: int) -> tuple[NDArray, NDArray]:
        placed = rng.choice(centres, size) + rng.normal(0, 0.3, (size, ATOMS, 3))
        return placed, rng.normal(-6, 1, size)

    write_poses(out, count, rng.choice(ATOM_TYPES, ATOMS).tolist(), place)


def random_ligand(rng: np.random.Generator) -> NDArray[np.float64]:
    ligand = np.cumsum(rng.normal([0.7, 0.2, 0.1], 0.8, (ATOMS, 3)), axis=0)
    return ligand - ligand.mean(axis=0)


def write_poses(
    out: Path, count: int, types: list[str], place: Callable[[int], tuple[NDArray, NDArray]]
) -> None:
    """Writes poses in Vina's format. `place` gives the atoms and energies of a number of them."""
    head = "MODEL 00000000\nREMARK VINA RESULT:   00000000      0.000      0.000\nROOT\n"
    atoms = [
        f"ATOM  {serial:5}  C   LIG L   1    {'0' * 24}  1.00  0.00     0.038 {type:2}\n"
        for serial, type in enumerate(types, 1)
    ]
    template = np.frombuffer(f"{head}{''.join(atoms)}ENDROOT\nTORSDOF 0\nENDMDL\n".encode(), "u1")
    coordinates = len(head) + len(atoms[0]) * np.arange(ATOMS)[:, None] + np.arange(30, 54)
    with out.open("wb") as file:
        for start in range(0, count, POSES_PER_BLOCK):
            size = min(POSES_PER_BLOCK, count - start)
            placed, energies = place(size)
            block = np.tile(template, (size, 1))
            block[:, 6:14] = format_numbers(np.arange(start, start + size) + 1, decimals=0)
            block[:, 37:45] = format_numbers(energies, decimals=3)
            block[:, coordinates] = format_numbers(placed, decimals=3).reshape(size, ATOMS, 24)
            file.write(block.tobytes())


def logs(out: Path, count: int, originals: Path) -> None:
    """Writes a screen of gzipped logs. Each is a copy of a real one, with a new ligand's name."""
    texts = [gzip_ng.decompress(path.read_bytes()) for path in sorted(originals.glob("*.dlg.gz"))]
    old_name = re.compile(rb"^(Ligand (?:name|file): +)[^.\s]+", re.MULTILINE)
    for number in range(count):
        name, folder = f"L{number:07}", out / f"{number // LOGS_PER_FOLDER:04}"
        folder.mkdir(parents=True, exist_ok=True)
        text = old_name.sub(rb"\g<1>" + name.encode(), texts[number % len(texts)], count=2)
        (folder / f"{name}.dlg.gz").write_bytes(gzip_ng.compress(text, 6, mtime=0))


def hdf5(out: Path, count: int, compression: str, rng: np.random.Generator) -> None:
    """Writes noisy readings of a 12-bit sensor as doubles. Their sum is exact in any order."""
    import h5py

    step = min(CHUNK_ROWS, count)
    with h5py.File(out, "w") as file:
        options = {"chunks": (step,), "compression": compression, "shuffle": True}
        dataset = file.create_dataset("values", (count,), "f8", **options)
        for start in range(0, count, step):
            rows = min(step, count - start)
            dataset[start : start + rows] = np.rint(rng.normal(2048, 300, rows)) / 16


def rotate(atoms: NDArray[np.float64], quaternions: NDArray[np.float64]) -> NDArray[np.float64]:
    unit = (quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True))[:, None]
    cross = 2 * np.cross(unit[..., 1:], atoms)
    return atoms + unit[..., :1] * cross + np.cross(unit[..., 1:], cross)


def format_numbers(values: NDArray, decimals: int) -> NDArray[np.uint8]:
    """Returns the bytes that the format `%8.{decimals}f` gives for each value."""
    rest = np.rint(np.abs(values) * 10**decimals).astype(np.int32)
    sign = np.where(values < 0, ord("-"), ord(" ")).astype(np.uint8)
    text = np.full((*values.shape, 8), ord("."), np.uint8)
    columns = [column for column in range(7, -1, -1) if not decimals or column != 7 - decimals]
    for digits_written, column in enumerate(columns):
        is_digit = (rest > 0) | (digits_written <= decimals)
        text[..., column] = np.where(is_digit, ord("0") + rest % 10, sign)
        sign[~is_digit] = ord(" ")
        rest //= 10
    return text


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    by_count = {"points": points, "poses": poses, "clustered-poses": clustered_poses}
    parser.add_argument("kind", choices=["words", "english", "logs", "hdf5", *by_count])
    parser.add_argument("out", type=Path)
    parser.add_argument("--count", type=int, required=True)
    parser.add_argument("--vocabulary", type=int, default=1_000_000)
    parser.add_argument("--originals", type=Path)
    parser.add_argument("--compression", default="gzip")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    if args.kind in ("words", "english"):
        (words if args.kind == "words" else english)(args.out, args.count, args.vocabulary, rng)
    elif args.kind == "logs":
        logs(args.out, args.count, args.originals)
    elif args.kind == "hdf5":
        hdf5(args.out, args.count, args.compression, rng)
    else:
        by_count[args.kind](args.out, args.count, rng)


if __name__ == "__main__":
    main()
