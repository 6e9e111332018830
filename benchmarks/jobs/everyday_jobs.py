"""Six jobs on text and points in ordinary Python, and their inputs. python_jobs.py runs them.

They are written as users write them, and must not be changed to suit the engine or the linter.
"""

# ruff: noqa: B905, C408, E501, UP031
# fmt: off

COMPLEMENT = str.maketrans("ACGT", "TGCA")
K = 11
CENTRES = [(i % 4 - 1.5, i // 4 - 1.5, 0.1 * i) for i in range(16)]


def request(line):
    address, _, _, rest = line.split(" ", 3)
    _, quoted, tail = rest.split('"')
    method, path, _ = quoted.split()
    status, size = tail.split()
    return address, method, path, int(status), 0 if size == "-" else int(size)


def cell(point, depth=6):
    x, y, z = ((v + 4) / 8 for v in point)
    key = 0
    for _ in range(depth):
        x, y, z = 2 * x, 2 * y, 2 * z
        key = key << 3 | int(x) | int(y) << 1 | int(z) << 2
        x, y, z = x % 1, y % 1, z % 1
    return key


def kmers(read):
    for i in range(len(read) - K + 1):
        kmer = read[i : i + K]
        if "N" not in kmer:
            yield min(kmer, kmer.translate(COMPLEMENT)[::-1]), 1


def listing(line):
    """One row in a hundred has no price."""
    city, facts, price = line.split("\t")
    try:
        dollars = int(price.lstrip("$").replace(",", ""))
    except ValueError:
        return None
    rooms = facts[: facts.find(" bd")]
    return {"city": city.strip().title(), "rooms": int(rooms), "price": dollars}


def nearest(point):
    distances = [sum((a - b) ** 2 for a, b in zip(point, centre)) for centre in CENTRES]
    return distances.index(min(distances)), (*point, 1)


def coordinates(line):
    return tuple(map(float, line.split()))


# A job is its steps, and the function that combines two values of one key.
JOBS = {
    "words": (
        [("flat_map", lambda line: line.lower().split()), ("map", lambda word: (word, 1))],
        lambda a, b: a + b,
    ),
    "logs": (
        [
            ("map", request),
            ("filter", lambda r: r[3] < 400 and not r[2].endswith((".png", ".css"))),
            ("map", lambda r: ((r[1], r[2].split("?")[0]), (1, r[4]))),
        ],
        lambda a, b: (a[0] + b[0], a[1] + b[1]),
    ),
    "cells": ([("map", coordinates), ("map", lambda p: (cell(p), 1))], lambda a, b: a + b),
    "kmers": ([("flat_map", kmers)], lambda a, b: a + b),
    "listings": (
        [
            ("map", listing),
            ("filter", lambda row: row is not None and 100_000 < row["price"] < 2_000_000),
            ("map", lambda row: (f"{row['city']}/{row['rooms']}", row["price"])),
        ],
        lambda a, b: a if a > b else b,
    ),
    "kmeans": (
        [("map", coordinates), ("map", nearest)],
        lambda a, b: tuple(x + y for x, y in zip(a, b)),
    ),
}


def inputs(rng):
    """For each job: how many blocks of lines, and a function that makes one block."""
    import numpy as np

    def zipf(count, among):
        return (among ** rng.random(count)).astype(int).tolist()

    def words():
        ids = np.reshape(zipf(1_600_000, len(vocabulary) - 1), (-1, 16)).tolist()
        return [" ".join([vocabulary[i] for i in line]).capitalize() for line in ids]

    def logs():
        kinds, sizes = rng.integers(0, 20, 100_000).tolist(), rng.integers(0, 90_000, 100_000).tolist()
        return [
            f'10.0.{size % 251}.{size % 241} - - [12/Mar/2026:10:{size % 60:02}:07 +0000] '
            f'"{"GET" if kind else "POST"} /shop/{vocabulary[page]}{("", ".png", "?q=7", "")[kind % 4]} HTTP/1.1" '
            f'{404 if kind == 7 else 200} {size if kind != 3 else "-"}'
            for page, kind, size in zip(zipf(100_000, 50_000), kinds, sizes)
        ]

    def points():
        return ["%.7f %.7f %.7f" % tuple(p) for p in rng.normal(0.2, 0.5, (100_000, 3)).clip(-3.9, 3.9).tolist()]

    def reads():
        return [genome[at : at + 100] for at in rng.integers(0, len(genome) - 100, 10_000).tolist()]

    def listings():
        prices = rng.lognormal(13, 0.8, 100_000).astype(int).tolist()
        return [
            f" {vocabulary[city]} falls\t{price % 6 + 1} bds, 2 ba, {price % 3000 + 400:,} sqft\t"
            + (f"${price:,}" if price % 100 else "on request")
            for city, price in zip(zipf(100_000, 5_000), prices)
        ]

    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    vocabulary = ["".join(w[:n]) for w, n in zip(rng.choice(letters, (300_000, 12)).tolist(), rng.integers(3, 13, 300_000))]
    vocabulary[50::50] = [word + "é" for word in vocabulary[50::50]]
    genome = "".join(rng.choice(list("ACGTN"), 500_000, p=[0.24975] * 4 + [0.001]))
    return dict(words=(50, words), logs=(150, logs), cells=(60, points), kmers=(40, reads), listings=(150, listings), kmeans=(15, points))
