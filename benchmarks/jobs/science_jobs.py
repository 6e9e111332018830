"""Six jobs from the sciences in ordinary Python. python_jobs.py runs them.

They are written as users write them, and must not be changed to suit the engine.
"""

# ruff: noqa: B905

import math
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np
from job_steps import Foldby, Job

# Astronomy: a sky map of the field stars in a catalogue, which leaves out the known clusters.

NSIDE = 16
# Each cluster has its right ascension, declination and radius, in degrees.
CLUSTERS = {
    "Pleiades": (56.75, 24.12, 2.0),
    "Hyades": (66.75, 15.87, 5.5),
    "Praesepe": (130.1, 19.67, 1.6),
    "Coma": (185.6, 25.85, 4.5),
    "Alpha Persei": (51.6, 48.98, 3.0),
    "Omega Centauri": (201.7, -47.48, 0.6),
}
EXTINCTION = 0.05 + 0.4 * np.sin(np.arange(12 * NSIDE**2) / 97) ** 2


@dataclass
class Star:
    source_id: int
    ra: float
    dec: float
    magnitude: float
    parallax: float | None = None


def parse_star(line):
    source_id, ra, dec, magnitude, parallax = line.split(",")
    star_id, position = int(source_id), (float(ra), float(dec))
    if not parallax:
        return Star(star_id, *position, float(magnitude))
    return Star(star_id, *position, float(magnitude), parallax=float(parallax))


def separation(ra1, dec1, ra2, dec2):
    """Returns the angle between two positions by the haversine formula, all in degrees."""
    ra1, dec1, ra2, dec2 = map(math.radians, (ra1, dec1, ra2, dec2))
    h = math.sin((dec2 - dec1) / 2) ** 2
    h += math.cos(dec1) * math.cos(dec2) * math.sin((ra2 - ra1) / 2) ** 2
    return math.degrees(2 * math.asin(min(1.0, math.sqrt(h))))


def is_field_star(star):
    return all(
        separation(star.ra, star.dec, ra, dec) > radius for ra, dec, radius in CLUSTERS.values()
    )


def healpix(ra, dec, nside):
    """Returns the number of a position's pixel in the ring scheme."""
    z, t = math.sin(math.radians(dec)), ra % 360 / 90
    if abs(z) <= 2 / 3:
        up, down = int(nside * (0.5 + t - 0.75 * z)), int(nside * (0.5 + t + 0.75 * z))
        ring = nside + 1 + up - down
        along = (up + down - nside + 2 - ring % 2) // 2 % (4 * nside)
        return 2 * nside * (nside - 1) + (ring - 1) * 4 * nside + along
    width = nside * math.sqrt(3 * (1 - abs(z)))
    ring = int(t % 1 * width) + int((1 - t % 1) * width) + 1
    along = int(t * ring) % (4 * ring)
    if z > 0:
        return 2 * ring * (ring - 1) + along
    return 12 * nside**2 - 2 * ring * (ring + 1) + along


def absolute_magnitude(star, nside):
    pixel = healpix(star.ra, star.dec, nside)
    magnitude = star.magnitude + 5 * math.log10(star.parallax / 100) - float(EXTINCTION[pixel])
    return pixel, (1, magnitude, magnitude)


# Particle physics: the spectrum of the invariant masses of lepton pairs.

LEPTON_MASSES = {11: 0.000511, 13: 0.105658}


class Particle(NamedTuple):
    pdg_id: int
    pt: float
    eta: float
    phi: float


def parse_event(line):
    header, *tracks = line.split(";")
    run, _ = header.split(":")
    particles = []
    for track in tracks:
        pdg_id, pt, eta, phi = track.split()
        particles.append(Particle(int(pdg_id), float(pt), float(eta), float(phi)))
    return int(run), particles


def lepton_pairs(event):
    run, particles = event
    leptons = [p for p in particles if abs(p.pdg_id) in LEPTON_MASSES and abs(p.eta) < 2.4]
    leading = sorted(leptons, key=lambda p: p.pt, reverse=True)[:4]
    for i, first in enumerate(leading):
        for second in leading[i + 1 :]:
            if first.pdg_id == -second.pdg_id:
                yield run, first, second


def four_momentum(p):
    px, py, pz = p.pt * math.cos(p.phi), p.pt * math.sin(p.phi), p.pt * math.sinh(p.eta)
    return math.hypot(px, py, pz, LEPTON_MASSES[abs(p.pdg_id)]), px, py, pz


def invariant_mass(run, first, second):
    energy, *momentum = (a + b for a, b in zip(four_momentum(first), four_momentum(second)))
    mass = math.sqrt(max(energy**2 - sum(p * p for p in momentum), 0.0))
    return run, "ee" if abs(first.pdg_id) == 11 else "mumu", mass


# Weather: temperatures by climate zone, decade and month, from fixed-width lines like GHCN-Daily's.

COUNTRIES = ("US", "CA", "GM", "AS", "IN", "BR")
# Each station has its latitude and its elevation in metres.
STATIONS = {f"{COUNTRIES[n % 6]}C{n:08}": (n * 37 % 150 - 70.0, n * 53 % 2500) for n in range(2000)}
FAILED_CHECKS = {"D", "G", "I", "O", "X"}


def station_month(line):
    station, year, month, element = line[:11], int(line[11:15]), int(line[15:17]), line[17:21]
    if element not in ("TMAX", "TMIN") or station not in STATIONS:
        return []
    latitude, elevation = STATIONS[station]
    readings = []
    for start in range(21, len(line), 8):
        try:
            tenths = int(line[start : start + 5])
        except ValueError:
            continue
        if tenths != -9999 and line[start + 6] not in FAILED_CHECKS:
            readings.append(tenths / 10 + 0.0065 * elevation)
    zone = f"{abs(latitude) // 10 * 10:02.0f}{'N' if latitude >= 0 else 'S'}"
    return [((zone, year // 10 * 10, month, element), readings)] if len(readings) >= 20 else []


def summarize_month(readings):
    ordered = sorted(readings)
    middle = len(ordered) // 2
    median = ordered[middle] if len(ordered) % 2 else (ordered[middle - 1] + ordered[middle]) / 2
    longest = spell = 0
    for reading in readings:
        spell = spell + 1 if reading > median else 0
        longest = max(longest, spell)
    return 1, median, ordered[0], ordered[-1], longest


def merge_months(a, b):
    return a[0] + b[0], a[1] + b[1], min(a[2], b[2]), max(a[3], b[3]), max(a[4], b[4])


# Finance: five-minute bars in dollars, from the rows of a table of trades.

DOLLARS_PER_UNIT = {"USD": 1.0, "EUR": 1.0842, "GBP": 1.2671, "JPY": 0.00667}
IRREGULAR_SALES = frozenset("BCTUZ")


class Bar(NamedTuple):
    trades: int
    volume: int
    turnover: float
    low: float
    high: float
    bought: int


def is_regular(trade):
    return trade.size > 0 and not any(code in IRREGULAR_SALES for code in trade.conditions)


def bar_name(trade, minutes):
    hour, minute = divmod(trade.milliseconds // 60_000 // minutes * minutes, 60)
    return f"{trade.symbol} {hour:02}:{minute:02}"


def add_trade(bar, trade):
    price = round(trade.price * DOLLARS_PER_UNIT[trade.currency], 4)
    is_buy = trade.bid is not None and trade.price > (trade.bid + trade.ask) / 2
    bought = trade.size if is_buy else 0
    return merge_bars(bar, Bar(1, trade.size, price * trade.size, price, price, bought))


def merge_bars(a, b):
    return Bar(
        trades=a.trades + b.trades,
        volume=a.volume + b.volume,
        turnover=a.turnover + b.turnover,
        low=min(a.low, b.low),
        high=max(a.high, b.high),
        bought=a.bought + b.bought,
    )


# Chemistry: the isomers among organic compounds, by their formulas in Hill's order.

ATOMIC_MASSES = {
    "H": 1.008, "C": 12.011, "N": 14.007, "O": 15.999, "F": 18.998, "Na": 22.990, "P": 30.974,
    "S": 32.06, "Cl": 35.45, "Fe": 55.845, "Br": 79.904,
}  # fmt: skip
METALS = {"Na", "Fe"}


def read_count(formula, start):
    end = start
    while end < len(formula) and formula[end].isdigit():
        end += 1
    return int(formula[start:end] or 1), end


def count_atoms(formula):
    """Returns the count of each element in a formula such as CH3(CH2)4COOH."""
    stack, i = [{}], 0
    while i < len(formula):
        if formula[i] == "(":
            stack.append({})
            i += 1
        elif formula[i] == ")":
            repeats, i = read_count(formula, i + 1)
            for element, count in stack.pop().items():
                stack[-1][element] = stack[-1].get(element, 0) + count * repeats
        else:
            end = i + 2 if formula[i + 1 : i + 2].islower() else i + 1
            element = formula[i:end]
            count, i = read_count(formula, end)
            stack[-1][element] = stack[-1].get(element, 0) + count
    return stack[0]


def compound(line):
    """Some formulas have a placeholder such as R, and so have no mass."""
    name, formula = line.split("\t")
    atoms = count_atoms(formula)
    try:
        mass = sum(ATOMIC_MASSES[element] * count for element, count in atoms.items())
    except KeyError:
        return None
    if "C" not in atoms or set(atoms) & METALS:
        return None
    order = [e for e in ("C", "H") if e in atoms] + sorted(set(atoms) - {"C", "H"})
    hill = "".join(f"{e}{atoms[e]}" if atoms[e] > 1 else e for e in order)
    return hill, mass, int(name.removeprefix("CID"))


# Medical physics: a Monte Carlo simulation of photons that scatter in layers of skin.

# These are each layer's lower edge in millimetres, and its coefficients per millimetre.
LAYER_DEPTHS = np.array([0.1, 0.4, 1.5, 4.0])
ABSORPTION = np.array([0.35, 0.09, 0.06, 0.12])
SCATTERING = np.array([9.0, 6.5, 5.0, 3.5])
MODULUS = 2**31 - 1


def uniform(state):
    """Park and Miller's generator gives each photon the same path on every engine."""
    state = state * 48271 % MODULUS
    return state, state / MODULUS


def trace_photon(seed, angle, anisotropy=0.8):
    state, depth, weight, deepest = seed, 0.0, 1.0, 0.0
    direction = math.cos(math.asin(math.sin(math.radians(angle)) / 1.4))
    while weight > 0.05:
        layer = 0
        while depth > LAYER_DEPTHS[layer]:
            layer += 1
        attenuation = ABSORPTION[layer] + SCATTERING[layer]
        state, u = uniform(state)
        depth += direction * -math.log(u) / attenuation
        if not 0 <= depth <= LAYER_DEPTHS[-1]:
            fate = "reflected" if depth < 0 else "transmitted"
            break
        deepest = max(deepest, depth)
        weight *= SCATTERING[layer] / attenuation
        # The angle of scattering follows Henyey and Greenstein's distribution.
        state, u = uniform(state)
        g = anisotropy
        cosine = (1 + g * g - ((1 - g * g) / (1 - g + 2 * g * u)) ** 2) / (2 * g)
        state, u = uniform(state)
        sines = math.sqrt(max(0.0, (1 - direction**2) * (1 - cosine**2)))
        direction = direction * cosine + sines * math.cos(math.tau * u)
    else:
        fate = "absorbed"
    return (fate, angle, int(deepest * 10)), weight


JOBS = {
    "stars": Job(
        [
            ("map", parse_star),
            ("filter", lambda star: star.parallax is not None and star.parallax > 0),
            ("filter", is_field_star),
            ("map", partial(absolute_magnitude, nside=NSIDE)),
        ],
        lambda a, b: (a[0] + b[0], a[1] + b[1], min(a[2], b[2])),
    ),
    "leptons": Job(
        [
            ("map", parse_event),
            ("flat_map", lepton_pairs),
            ("starmap", invariant_mass),
            ("filter", lambda pair: 1 < pair[2] < 200),
        ],
        Foldby(lambda p: (p[0], p[1], math.floor(p[2] / 0.5)), lambda n, pair: n + 1, 0, add),
    ),
    "weather": Job(
        [("flat_map", station_month), ("map_values", summarize_month)],
        merge_months,
        [("map_values", lambda total: (total[1] / total[0], *total[2:]))],
    ),
    "trades": Job(
        [("filter", is_regular)],
        Foldby(
            partial(bar_name, minutes=5),
            add_trade,
            Bar(0, 0, 0.0, math.inf, -math.inf, 0),
            merge_bars,
        ),
        [("map_values", lambda b: (b.turnover / b.volume, b.low, b.high, b.bought / b.volume))],
    ),
    "formulas": Job(
        [
            ("map", compound),
            ("filter", lambda found: found is not None and found[1] <= 500),
            ("starmap", lambda hill, mass, number: (hill, (1, number))),
        ],
        lambda a, b: (a[0] + b[0], min(a[1], b[1])),
    ),
    "photons": Job(
        [("map", lambda line: [int(field) for field in line.split()]), ("starmap", trace_photon)],
        add,
    ),
}
