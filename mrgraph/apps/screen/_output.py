"""Runs a screen, and writes its results into a folder.

No result is kept in memory. The first run writes every Table as it is made. The ligands are then
ranked from those files, with little memory, so that a rank's memory does not grow with the screen.
"""

from __future__ import annotations

import re
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import mrgraph as mr
from mrgraph import col
from mrgraph.apps._one_rank import on_one_rank
from mrgraph.apps.screen import _report
from mrgraph.apps.screen._best import file_names, write_best
from mrgraph.apps.screen._first_pass import NOT_A_RESULT
from mrgraph.apps.screen._graph import LIGAND_COLUMNS, RANKING, SKIPPED_ORDER, Graph
from mrgraph.apps.screen._options import Options
from mrgraph.apps.screen._summary import Summary

# All that the output folder holds.
OUTPUT_FILES = re.compile(
    r"ligands\.csv|skipped\.csv|report\.html|poses/(part-\d+\.parquet)?"
    r"|best/(\d+_[^/]*\.(pdbqt|pdb|sdf|mol2|rows))?"
)
HITS_PRINTED = 10

# A rank holds a row group of each output. Ligands come in much smaller batches than poses do.
_POSES_PER_GROUP, _LIGANDS_PER_GROUP = 1 << 15, 1 << 12
_RANKING_MEMORY = "8MB"
_PLOTTED_LIGANDS = 2000
# A spreadsheet runs a cell that starts with one of these signs. In some languages, a semicolon
# starts a cell too.
_FORMULA_START = r"(^|[;\t\r\n])(\s*[-=+@])"


def write_results(
    graph: Graph, folder: Path, options: Options, top: int, format: str | None, encoding: str
) -> Summary:
    """Collective. Fills an empty folder. Raises InputError if there is no ligand."""
    scratch, started_at = folder / "scratch", time.time()
    summary = _run(graph, scratch, max(top, HITS_PRINTED))
    skipped = mr.read_parquet(scratch / "skipped")
    if not summary.ligands:
        raise mr.InputError(_why_nothing(skipped, summary))
    ligands = mr.read_parquet([scratch / f"ligands-{n}" for n in range(len(graph.ligands))])
    with mr.Context(memory=_RANKING_MEMORY, spill_dir=scratch):
        ranked = ligands.sort(RANKING)
        scored = ranked.select("energy", "efficiency").filter(~col("energy").is_null())
        *_, sample = mr.compute(
            _csv_parts(ranked, scratch / "ligands.csv"),
            _csv_parts(skipped.sort(SKIPPED_ORDER), scratch / "skipped.csv"),
            scored.sample(min(_PLOTTED_LIGANDS / summary.ligands, 1), seed=0),
        )
        histogram = _report.energy_histogram(ligands, sample, summary.hits)

    hits = summary.hits[:top]
    on_one_rank(lambda: (folder / "best").mkdir())
    write_best(hits, folder / "best", format, encoding, started_at)

    def assemble() -> None:
        _join_csv(scratch / "ligands.csv", folder / "ligands.csv", LIGAND_COLUMNS)
        _join_csv(scratch / "skipped.csv", folder / "skipped.csv", SKIPPED_ORDER)
        _join_folders(sorted(scratch.glob("poses-*")), folder / "poses")
        shutil.rmtree(scratch)
        page = _report.page(summary, options, histogram, sample, file_names(hits, format))
        (folder / "report.html").write_text(page, encoding="utf-8")

    on_one_rank(assemble)
    return summary


def _run(graph: Graph, scratch: Path, top: int) -> Summary:
    """Collective. Reads and clusters the poses, and writes each Table in no particular order."""

    def write(table: mr.Table, name: str, group_rows: int) -> Any:
        return table.to_parquet(scratch / name, row_group_size=group_rows, compute=False)

    writes = [write(graph.skipped, "skipped", _LIGANDS_PER_GROUP)]
    for number, (poses, ligands) in enumerate(zip(graph.poses, graph.ligands, strict=True)):
        writes.append(write(poses, f"poses-{number}", _POSES_PER_GROUP))
        writes.append(
            write(ligands.select(LIGAND_COLUMNS), f"ligands-{number}", _LIGANDS_PER_GROUP)
        )
    all_ligands = mr.concat(graph.ligands)
    is_other = col("reason").str.startswith(NOT_A_RESULT)
    hits, totals, skipped, other_files, *rest = mr.compute(
        all_ligands.topk(top, RANKING, descending=False),
        all_ligands.aggregate(rows=mr.count(), scored=mr.count("energy"), poses=mr.sum("poses")),
        graph.skipped.filter(~is_other).count(),
        graph.skipped.filter(is_other).count(),
        *(part.filter(col("energy").is_null()).count() for part in graph.poses),
        *writes,
    )
    return Summary(
        ligands=totals["rows"],
        poses=totals["poses"] or 0,
        ligands_without_energy=totals["rows"] - totals["scored"],
        poses_without_energy=sum(rest[: len(graph.poses)]),
        skipped=skipped,
        other_files=other_files,
        hits=hits.to_pylist(),
    )


def _why_nothing(skipped: mr.Table, summary: Summary) -> str:
    """Collective. Returns the message for a screen without a ligand."""
    first = skipped.topk(3, SKIPPED_ORDER, descending=False).compute().to_pylist()
    lines = [f"{row['file']}: {row['reason']}" for row in first]
    if more := summary.skipped + summary.other_files - len(first):
        lines.append(f"and {more:,} more")
    cause = lines or ["no file has the suffix of a pose format, such as .dlg, .pdbqt or .sdf"]
    return "\n  ".join(["no ligand could be read:", *cause])


def _csv_parts(table: mr.Table, folder: Path) -> Any:
    safe = table.map_batches(_without_formulas, format="arrow", schema=table.schema)
    return safe.to_csv(folder, header=False, compute=False)


def _without_formulas(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    """Puts an apostrophe before any text that a spreadsheet would take for a formula."""
    return {
        name: pc.replace_substring_regex(column, _FORMULA_START, r"\1'\2")
        if column.type == pa.string()
        else column
        for name, column in zip(batch.column_names, batch.columns, strict=True)
    }


def _join_csv(parts: Path, file: Path, names: Sequence[str]) -> None:
    with open(file, "wb") as joined:
        joined.write(",".join(names).encode() + b"\n")
        for part in sorted(parts.iterdir()):
            with open(part, "rb") as rows:
                shutil.copyfileobj(rows, joined)


def _join_folders(folders: Sequence[Path], target: Path) -> None:
    """Moves the Parquet files that have rows into one folder, in order."""
    parts = []
    for folder in folders:
        files = sorted(folder.iterdir())
        # An output without rows has one empty file.
        parts += files if pq.read_metadata(files[0]).num_rows else []
    target.mkdir()
    for number, part in enumerate(parts):
        part.rename(target / f"part-{number:0{max(5, len(str(len(parts))))}}.parquet")
