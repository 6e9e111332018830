"""Makes the inputs of science_jobs.py, which are random but shaped like real data."""

import numpy as np
import pyarrow as pa
from science_jobs import DOLLARS_PER_UNIT, MODULUS, STATIONS

GROUPS = ["CH2", "CH2", "CH2", "CH(CH3)", "C6H4", "CO", "O", "NH", "CH(OH)", "CHCl", "CF2", "SO2"]
GROUPS += ["(CH2)2", "(CH2)4", "(OCH2CH2)3", "C(CH3)2", "(CH2CH(C6H5))2", "CHBr", "PO(OH)"]
ENDS = ["CH3", "CH3", "OH", "COOH", "NH2", "CN", "Cl", "C6H5", "N(CH3)2", "COONa", "R"]


def inputs(rng):
    """Returns each job's number of blocks, and a function that makes one block."""

    def stars(count=10_000):
        columns = (
            rng.integers(1 << 40, 1 << 62, count),
            rng.uniform(0, 360, count),
            np.degrees(np.arcsin(rng.uniform(-1, 1, count))),
            21 - rng.exponential(2, count),
            rng.lognormal(0, 1, count) - 0.1,
        )
        return [
            f"{n},{ra:.7f},{dec:.7f},{magnitude:.3f}," + (f"{parallax:.4f}" if n % 9 else "")
            for n, ra, dec, magnitude, parallax in _rows(*columns)
        ]

    def leptons(count=10_000):
        ends = np.cumsum(rng.poisson(4, count) + 1).tolist()
        columns = (
            rng.choice([11, -11, 13, -13, 13, -13, 211, -211, 22], ends[-1]),
            3 + rng.exponential(20, ends[-1]),
            rng.normal(0, 1.4, ends[-1]),
            rng.uniform(-np.pi, np.pi, ends[-1]),
        )
        tracks = [f"{kind} {pt:.3f} {eta:.4f} {phi:.4f}" for kind, pt, eta, phi in _rows(*columns)]
        run = rng.integers(316_000, 316_020)
        return [
            ";".join([f"{run}:{event}", *tracks[start:end]])
            for event, (start, end) in enumerate(zip([0, *ends], ends, strict=False))
        ]

    # A day is a value and three flags. The last three are missing, blank and of bad quality.
    days = np.array([*(f"{n:5}  7" for n in range(-500, 500)), "-9999   ", " " * 8, "  999 X7"])
    stations = [*STATIONS, *(f"ZZC{n:08}" for n in range(20))]

    def weather(count=10_000):
        codes = rng.normal(rng.normal(620, 90, (count, 1)), 40, (count, 31)).clip(0, 999)
        chance = rng.random((count, 31))
        codes = np.select([chance < 0.05, chance < 0.052, chance < 0.06], [1000, 1001, 1002], codes)
        columns = (
            rng.choice(stations, count),
            rng.integers(1950, 2025, count),
            rng.integers(1, 13, count),
            rng.choice(["TMAX", "TMIN", "PRCP"], count, p=[0.45, 0.45, 0.1]),
            days[codes.astype(int)].view(f"U{8 * 31}")[:, 0],
        )
        return [
            f"{name}{year}{month:02}{kind}{row}" for name, year, month, kind, row in _rows(*columns)
        ]

    letters = list("ABCDEFGHIJKLMNOPQRSTUVWXYZ")
    symbols = pa.array(["".join(row) for row in rng.choice(letters, (500, 4))])
    currencies = pa.array(rng.choice(list(DOLLARS_PER_UNIT), 500).tolist())
    prices = 5 + rng.lognormal(4, 1, 500)
    conditions = pa.array(["@", "@", "@", "@F", "@F", "@ I", "@F I", "@ TI", "@4 B", "@"])

    def trades(count=50_000):
        stock = (500 ** rng.random(count)).astype(int)
        middle = prices[stock] * rng.normal(1, 0.01, count)
        no_quote = rng.random(count) < 0.01
        return pa.table(
            {
                "symbol": symbols.take(stock),
                "currency": currencies.take(stock),
                "milliseconds": np.sort(rng.integers(34_200_000, 57_600_000, count)),
                "price": (middle + rng.normal(0, 0.02, count)).round(2),
                "size": rng.lognormal(4, 1.5, count).astype(int),
                "bid": pa.array((middle - 0.02).round(2), mask=no_quote),
                "ask": pa.array((middle + 0.02).round(2), mask=no_quote),
                "conditions": conditions.take(rng.integers(0, len(conditions), count)),
            }
        )

    def formulas(count=10_000):
        columns = (
            rng.integers(1, 170_000_000, count),
            rng.choice(GROUPS, (count, 6)),
            rng.integers(1, 7, count),
            rng.choice(ENDS, count),
        )
        return [
            f"CID{number}\tCH3{''.join(groups[:length])}{end}"
            for number, groups, length, end in _rows(*columns)
        ]

    def photons(count=1000):
        columns = rng.integers(1, MODULUS, count), 15 * rng.integers(0, 5, count)
        return [f"{seed} {angle}" for seed, angle in _rows(*columns)]

    return {
        "stars": (300, stars),
        "leptons": (230, leptons),
        "weather": (120, weather),
        "trades": (100, trades),
        "formulas": (180, formulas),
        "photons": (280, photons),
    }


def _rows(*columns):
    return zip(*(column.tolist() for column in columns), strict=True)
