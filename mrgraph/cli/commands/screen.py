"""Cluster the poses of each ligand in a virtual screen, and rank the ligands by their best energy.

The output folder gets ligands.csv, poses/, best/, skipped.csv and report.html.
"""

import argparse
import contextlib
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import mrgraph as mr
from mrgraph.apps._one_rank import on_one_rank
from mrgraph.apps.octree._formats import POSE_FORMATS
from mrgraph.apps.screen._graph import build_graph
from mrgraph.apps.screen._options import METHODS, POOLS, Options
from mrgraph.apps.screen._output import HITS_PRINTED, OUTPUT_FILES, write_results
from mrgraph.apps.screen._summary import Summary, format_energy
from mrgraph.apps.screen._work_folder import WorkFolder
from mrgraph.cli.messages import print_notice
from mrgraph.cli.options import add_encoding, at_least, fraction
from mrgraph.report.units import printable
from mrgraph.runtime.io.sinks.folder import OutputFolder, check_target, output_error_context

_MAX_NAME_CHARACTERS = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="files, folders, globs or tar archives")
    add("-o", "--output", metavar="DIR", required=True, help="the folder to create")
    add("--overwrite", action="store_true", help="replace the output of an earlier screen")
    add("--resume", action="store_true", help="keep finished work, and continue a killed screen")
    add(
        "--top",
        metavar="N",
        type=at_least(0),
        default=100,
        help="write the poses of this many ligands to best/ (default: 100)",
    )

    add = parser.add_argument_group("clustering").add_argument
    add("--method", choices=METHODS, default="rmsd", help="how to cluster (default: rmsd)")
    add(
        "--pool",
        choices=POOLS,
        help="make one ligand of the poses of a name in all files, or of all poses",
    )
    add(
        "--tolerance",
        metavar="RMSD",
        type=float,
        help="rmsd: a pose joins a leader that is nearer than this (default: 2.0)",
    )
    add(
        "--shifts",
        metavar="N",
        type=at_least(1),
        default=1,
        help="octree: try this many grids, so that no boundary splits a cluster (default: 1)",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--density",
        metavar="X",
        type=fraction,
        help="octree: the fraction of a ligand's poses that makes a cell dense (default: 0.1)",
    )
    add(
        "--min-count",
        metavar="N",
        type=at_least(1),
        help="octree: the number of poses that makes a cell dense",
    )

    add = parser.add_argument_group("reading").add_argument
    add("--strict", action="store_true", help="stop at a result that would be skipped")
    add(
        "--format",
        choices=POSE_FORMATS,
        metavar="F",
        help=f"one of {', '.join(POSE_FORMATS)} (default: from each file's extension)",
    )
    add_encoding(add)


def run(args: argparse.Namespace) -> None:
    """Collective. Writes the output folder, and prints the best ligands."""
    options = Options.of(
        args.method,
        args.tolerance,
        args.pool,
        args.density,
        args.min_count,
        args.shifts,
        args.strict,
    )
    if not args.output:
        raise ValueError("--output needs the name of a folder")
    output, overwrite = on_one_rank(lambda: _checked_output(args))
    work = WorkFolder(output) if args.resume else None
    keep = partial(work.keep, overwrite=args.overwrite) if work else None
    graph = build_graph(args.inputs, options, args.format, args.encoding, keep)
    with _staged(output, overwrite, work) as folder:
        summary = write_results(graph, folder, options, args.top, args.format, args.encoding)
    if mr.rank() == 0:
        # One write keeps the table in one piece, though a launcher merges it with the warnings.
        print(_format_summary(summary, args.output) + "\n", end="", flush=True)
        _warn(summary, args.output)


def _checked_output(args: argparse.Namespace) -> tuple[str, bool]:
    """Returns the output's real path, and whether it may be replaced. Raises if it is unusable."""
    path = os.path.realpath(os.path.expanduser(args.output))
    overwrite = args.overwrite or (args.resume and WorkFolder(path).has_published())
    check_target(path, overwrite, OUTPUT_FILES)
    return path, overwrite


@contextlib.contextmanager
def _staged(path: str, overwrite: bool, work: WorkFolder | None) -> Iterator[Path]:
    """Collective. Gives a hidden folder, which becomes the output if the block succeeds."""
    run_id = on_one_rank(lambda: os.urandom(8).hex())
    folder = OutputFolder(path, run_id, OUTPUT_FILES, within=work.path if work else "")

    def create() -> None:
        with output_error_context(path):
            folder.staged_path("")

    def publish() -> None:
        try:
            with output_error_context(path):
                folder.flush_if_replacing()
                if work:
                    work.note_publishing(folder.staged)
                folder.publish(overwrite)
        except BaseException:
            folder.roll_back()
            raise
        folder.commit()
        if work:
            work.remove()

    try:
        on_one_rank(create)
        yield Path(folder.staged)
        on_one_rank(publish)
    finally:
        folder.discard(mr.rank())


def _warn(summary: Summary, output: str) -> None:
    if summary.skipped:
        listing = os.path.join(output, "skipped.csv")
        print_notice(
            f"warning: skipped {summary.skipped:,} of the files or ligands; {listing} says why"
        )
    if missing := summary.missing_energies():
        print_notice(f"warning: {missing}")


def _format_summary(summary: Summary, output: str) -> str:
    """Returns the totals and a table of the best ligands, as text."""
    rows = [["rank", "ligand", "energy", "efficiency", "poses", "clusters", "in best", "file"]]
    for rank, hit in enumerate(summary.hits[:HITS_PRINTED], 1):
        energy, efficiency = hit["energy"], hit["efficiency"]
        rows.append(
            [
                str(rank),
                _shortened(hit["ligand"]),
                "no energy" if energy is None else format_energy(energy),
                "" if efficiency is None else format_energy(efficiency, 3),
                *(f"{hit[name] or 0:,}" for name in ("poses", "clusters", "cluster_size")),
                _shortened(os.path.basename(hit["file"])),
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = [
        "  ".join(
            text.ljust(width) if title in ("ligand", "file") else text.rjust(width)
            for title, text, width in zip(rows[0], row, widths, strict=True)
        ).rstrip()
        for row in rows
    ]
    totals = f"Ligands: {summary.ligands:,}. Poses: {summary.poses:,}"
    return "\n".join(
        [*table, "", f"{totals}. The results are in {output}; start with report.html."]
    )


def _shortened(name: str) -> str:
    text = printable(name)
    return text if len(text) <= _MAX_NAME_CHARACTERS else f"{text[:_MAX_NAME_CHARACTERS]}..."
