"""Writes a screen's report.html, which is one page with nothing to fetch and no script."""

from __future__ import annotations

import os
from collections.abc import Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pyarrow as pa

import mrgraph as mr
from mrgraph import col
from mrgraph.apps.screen._charts import (
    Axis,
    Histogram,
    clusters_chart,
    histogram_chart,
    scatter_chart,
)
from mrgraph.apps.screen._options import Options
from mrgraph.apps.screen._summary import Hit, Summary, format_energy

_BINS = 50
_MAX_HITS_LISTED = 500
_COLUMNS = ("rank", "ligand", "energy", "per heavy atom", "poses", "clusters", "in best cluster")


def energy_histogram(ligands: mr.Table, sample: pa.Table, hits: Sequence[Hit]) -> Histogram | None:
    """Collective. Counts the ligands by their energies, unless none has one.

    A pose that clashes with the receptor can have any energy, so the range comes from a sample.
    """
    if hits[0]["energy"] is None:
        return None
    energies = np.array([hits[0]["energy"], *sample["energy"].to_pylist()])
    low, high = np.quantile(energies, [0.25, 0.75], method="nearest")
    typical = energies[energies <= high + 5 * (high - low or abs(high))]
    axis = Axis.around(typical.tolist(), _BINS)
    energy = col("energy")
    within = mr.where(energy < axis.low, axis.low, mr.where(energy > axis.high, axis.high, energy))
    # An energy on an edge, as printed energies often are, belongs to the bin above it.
    bins = ((within - axis.low) / axis.step + 1e-6) // 1
    counted = ligands.filter(~energy.is_null()).select(bin=mr.where(energy > axis.high, -1.0, bins))
    counts = [0] * (axis.steps + 1)
    for row in counted.combine("bin", count=mr.count()).compute().to_pylist():
        counts[min(int(row["bin"]), axis.steps - 1)] += row["count"]
    return Histogram(axis, counts[:-1], above=counts[-1])


def page(
    summary: Summary,
    options: Options,
    histogram: Histogram | None,
    sample: pa.Table,
    best_files: Sequence[Sequence[str]],
) -> str:
    """Returns the page. `best_files` has the names of the files in best/, for the first hits."""
    best = summary.hits[0]["energy"]
    totals = {
        "ligands": f"{summary.ligands:,}",
        "poses": f"{summary.poses:,}",
        "best energy": "none" if best is None else format_energy(best),
        "skipped": f"{summary.skipped:,}",
    }
    cards = "".join(f"<div><dt>{name}</dt><dd>{text}</dd></div>" for name, text in totals.items())
    hits = summary.hits[:_MAX_HITS_LISTED]
    rows = (
        _hit_row(rank, hit, best_files[rank - 1] if rank <= len(best_files) else ())
        for rank, hit in enumerate(hits, 1)
    )
    titles = "".join(f"<th>{title}</th>" for title in (*_COLUMNS, "cluster sizes by energy"))
    style = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
    return "\n".join(
        [
            '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>Virtual screen</title><style>{style}</style></head><body>",
            f"<h1>Virtual screen</h1><p>{_method(options)} A lower energy is better.</p>",
            f"<dl>{cards}</dl>",
            *(f'<p class="notice">{notice}</p>' for notice in _notices(summary)),
            _charts(summary, histogram, sample) if histogram else "",
            '<h2>Best ligands</h2><p><a href="ligands.csv">ligands.csv</a> has all of them.',
            "A name leads to the best pose of each cluster. A large cluster at the lowest energy",
            "shows that the docking runs agree.</p>",
            f'<div class="wide"><table><thead><tr>{titles}</tr></thead><tbody>',
            *rows,
            "</tbody></table></div></body></html>\n",
        ]
    )


def _method(options: Options) -> str:
    pooled = {
        None: "",
        "name": " The poses of each name are pooled over all files.",
        "all": " All poses are pooled.",
    }[options.pool]
    if not options.threshold:
        return f"Poses are clustered by RMSD, with a tolerance of {options.tolerance:g} Å.{pooled}"
    grids = f", in the best of {options.shifts} grids" if options.shifts > 1 else ""
    return f"The clusters are the octree's dense cells{grids}.{pooled}"


def _notices(summary: Summary) -> list[str]:
    notices = []
    if summary.skipped:
        notices.append(
            f"{summary.skipped:,} of the files or ligands had to be skipped."
            ' <a href="skipped.csv">skipped.csv</a> says why.'
        )
    if missing := summary.missing_energies():
        notices.append(f"{missing}.")
    return notices


def _charts(summary: Summary, histogram: Histogram, sample: pa.Table) -> str:
    def is_drawn(row: Hit) -> bool:
        return row["efficiency"] is not None and row["energy"] <= histogram.bins.high

    points = [(row["energy"], row["efficiency"]) for row in sample.to_pylist() if is_drawn(row)]
    hits = [
        (hit["energy"], hit["efficiency"], f"{rank}. {hit['ligand']}")
        for rank, hit in enumerate(summary.hits[:_MAX_HITS_LISTED], 1)
        if is_drawn(hit)
    ]
    outliers = f" Not drawn: {histogram.above:,} above {histogram.bins.high:g}."
    is_sample = len(sample) < summary.ligands - summary.ligands_without_energy
    others = f"a sample of {len(sample):,}" if is_sample else "the others"
    return (
        '<div class="charts"><section><h2>Spread of energies</h2>'
        f"<p>Each ligand counts once.{outliers if histogram.above else ''}</p>"
        f"{histogram_chart(histogram)}</section><section><h2>Energy against efficiency</h2>"
        f"<p>The best ligands are orange, and {others} grey. Lower left is better.</p>"
        f"{scatter_chart(points, hits) if points or hits else ''}</section></div>"
    )


def _hit_row(rank: int, hit: Hit, files: Sequence[str]) -> str:
    name = f"<bdi>{escape(hit['ligand'])}</bdi>"
    if files:
        name = f'<a href="best/{quote(files[0])}">{name}</a>'
    source = f'<small title="{escape(hit["file"])}">{escape(os.path.basename(hit["file"]))}</small>'
    scored = [(c["energy"], c["size"]) for c in hit["leaders"] if c["energy"] is not None]
    cells = [
        str(rank),
        f"{name}<br>{source}",
        "no energy" if hit["energy"] is None else format_energy(hit["energy"]),
        "" if hit["efficiency"] is None else format_energy(hit["efficiency"], 3),
        *(f"{hit[count] or 0:,}" for count in ("poses", "clusters", "cluster_size")),
        clusters_chart(scored, hit["poses"]) if scored else "",
    ]
    return f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
