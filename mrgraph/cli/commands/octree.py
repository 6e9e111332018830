"""Find the smallest cubes that contain a given fraction of all points.

A docking pose is treated as a point whose coordinates are its least-squares slopes of y on x, z on
y and z on x.
"""

import argparse
import dataclasses
import json
import os

import mrgraph as mr
from mrgraph.apps.octree._cube import (
    AXES,
    DEFAULT_DEPTH,
    POSE_BOUNDS,
    Cube,
    checked_shifts,
    grids,
    resolve_cube,
)
from mrgraph.apps.octree._formats import FORMATS
from mrgraph.apps.octree._inputs import Dialect, Inputs
from mrgraph.apps.octree._plot import plot
from mrgraph.apps.octree._resume import Checkpoint
from mrgraph.apps.octree._search import Clusters, Search, Threshold
from mrgraph.cli.messages import print_notice
from mrgraph.cli.options import add_encoding, at_least, fraction, output_file
from mrgraph.errors import Message, Option

_SLOPE_LABELS = ("slope of y on x", "slope of z on y", "slope of z on x")
_MAX_CELLS_LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="files, folders or globs")
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add(
        "--density",
        metavar="X",
        type=fraction,
        help="the fraction of all points that makes a cell dense",
    )
    add(
        "--min-count",
        metavar="N",
        type=at_least(1),
        help="the number of points that makes a cell dense",
    )
    add = parser.add_argument
    add(
        "--bounds",
        nargs=2,
        type=float,
        metavar=("LO", "HI"),
        help="the range of each axis (default: -10 10 for poses, the bounding cube for points)",
    )
    add(
        "--depth",
        type=int,
        default=DEFAULT_DEPTH,
        help="the maximum depth of the tree, up to 21 (default: 15)",
    )
    add(
        "--shifts",
        metavar="N",
        type=at_least(1),
        default=1,
        help="try this many grids, so that no boundary splits a cluster (default: 1)",
    )
    add(
        "--checkpoint",
        metavar="DIR",
        help="store the points' octree keys in this folder, or resume from it",
    )

    add = parser.add_argument_group("reading").add_argument
    add(
        "--format",
        choices=FORMATS,
        metavar="F",
        help=f"one of {', '.join(FORMATS)} (default: from each file's extension)",
    )
    add(
        "--columns",
        nargs=3,
        metavar=("X", "Y", "Z"),
        help="the coordinate columns, by name or by number from 1",
    )
    add(
        "--dataset",
        metavar="NAME",
        help="the dataset or group of an HDF5 file that holds the points",
    )
    add(
        "--delimiter",
        metavar="C",
        type=_delimiter,
        help=r"the field delimiter, such as ';' or '\t'",
    )
    add("--decimal", choices=(".", ","), metavar="C", default=".", help="the decimal mark")
    add("--thousands", metavar="C", help="the mark between groups of digits, as in 1,234.5")
    add(
        "--skip-rows",
        metavar="N",
        type=at_least(0),
        default=0,
        help="the number of title lines to skip",
    )
    add(
        "--skip-footer",
        metavar="N",
        type=at_least(0),
        default=0,
        help="the number of lines to skip at the end of each file",
    )
    add("--header", action=argparse.BooleanOptionalAction, help="whether CSV files have a header")
    add(
        "--comment",
        metavar="C",
        default="#",
        help="the characters that start a comment in .xyz and .txt files",
    )
    add(
        "--nulls",
        metavar="TEXT",
        action="append",
        help="text that marks a missing value in CSV files; may be repeated",
    )
    add_encoding(add)

    add = parser.add_argument_group("results").add_argument
    add("--json", action="store_true", help="print the result as JSON, with every dense cell")
    add("--members", metavar="DIR", help="write the points of the dense cells as CSV")
    add("--overwrite", action="store_true", help="replace an existing --members folder")
    add("--plot", metavar="FILE", type=_image_file, help="draw the points and the dense cells")
    add("--plan", metavar="FILE", type=output_file, help="draw the plan of the search's first pass")


def _delimiter(text: str) -> str:
    """Returns the delimiter, with a backslash and a `t` standing for a tab."""
    return "\t" if text == r"\t" else text


def _image_file(path: str) -> str:
    """Checks that a path names an output file in a format that the plot supports."""
    if not path.lower().endswith((".png", ".svg", ".pdf", ".jpg", ".jpeg")):
        raise argparse.ArgumentTypeError("the name must end in .png, .svg, .pdf or .jpg")
    return output_file(path)


def run(args: argparse.Namespace) -> None:
    """Collective. Finds the dense cells, and writes the requested outputs."""
    threshold = Threshold.of(args.density, args.min_count)
    checked_shifts(args.shifts)
    if args.members and os.path.lexists(args.members) and not args.overwrite:
        raise ValueError(
            Message(f"{args.members} exists; pass ", Option("overwrite", True), " to replace it")
        )
    options = {field.name: getattr(args, field.name) for field in dataclasses.fields(Dialect)}
    inputs = Inputs(args.inputs, Dialect(**options))
    search = _build_search(inputs, args)
    if args.plan:
        search.draw(args.plan)
    clusters = search.run(threshold)
    noun = "poses" if inputs.are_poses else "points"
    _warn_about_molecules(search)
    _warn_about_skipped(search, clusters, inputs.are_poses)
    if args.members:
        from mrgraph.apps.octree._members import members  # Deferred, because it imports Arrow.

        member_table = members(inputs.points(with_member_columns=True), search, clusters)
        member_table.to_csv(args.members, overwrite=args.overwrite)
    if args.plot:
        plot(search, clusters, _SLOPE_LABELS if inputs.are_poses else AXES, noun, args.plot)
    if mr.rank() == 0:
        print(json.dumps(clusters) if args.json else _format_summary(clusters, noun))


def _build_search(inputs: Inputs, args: argparse.Namespace) -> Search:
    """Collective. Returns a search over the points' keys, from the checkpoint if there is one."""
    bounds = Cube.of(args.bounds or (POSE_BOUNDS if inputs.are_poses else None))
    if args.checkpoint:
        checkpoint = Checkpoint(args.checkpoint, inputs, bounds, args.depth, args.shifts)
        if stored := checkpoint.load():
            _notify_on_rank_0(f"resuming from {args.checkpoint}")
            cube, keys = stored
            return Search(keys, grids(cube, args.depth, args.shifts))
    cube, points = resolve_cube(inputs.points(), bounds, args.depth)
    all_grids = grids(cube, args.depth, args.shifts)
    columns = {grid.column: grid.key() for grid in all_grids}
    if inputs.are_poses:
        x, y, z = (mr.col(axis).is_null() for axis in AXES)
        # This column marks the poses that have an undefined slope. Checkpoints store its name.
        columns["slopeless"] = x | y | z
        columns["formula"] = mr.col("formula")
    keys = points.select(**columns)
    return Search(checkpoint.store(cube, keys) if args.checkpoint else keys, all_grids)


def _warn_about_molecules(search: Search) -> None:
    """Collective. Warns if the poses differ in their heavy atoms."""
    # Points have no formula, and a checkpoint may lack it.
    if "formula" not in (search.keys.columns or ()):
        return
    with_atoms = search.keys.select("formula").distinct().filter(mr.col("formula") != "")
    found = with_atoms.aggregate(first=mr.min("formula"), last=mr.max("formula")).compute()
    if found["first"] != found["last"]:
        _notify_on_rank_0(
            "warning: the poses are not all of one molecule: some have the heavy atoms"
            f" {found['first']}, and others {found['last']}. To cluster each ligand by itself,"
            " use `mrgraph screen`"
        )


def _warn_about_skipped(search: Search, clusters: Clusters, are_poses: bool) -> None:
    """Collective. Warns how many points or poses were skipped, and why."""
    of_total = f"of {clusters.points + clusters.skipped:,}"
    if clusters.skipped and not are_poses:
        reason = f"outside {search.grid.cube}, missing or not finite"
        _notify_on_rank_0(f"warning: skipped {clusters.skipped:,} {of_total} points: {reason}")
    elif clusters.skipped:
        undefined = search.keys.filter(mr.col("slopeless")).count().compute()
        if undefined:
            _notify_on_rank_0(
                f"warning: skipped {undefined:,} {of_total} poses: a slope is not defined"
            )
        if out_of_bounds := clusters.skipped - undefined:
            _notify_on_rank_0(
                f"warning: skipped {out_of_bounds:,} {of_total} poses:"
                f" a slope is outside {search.grid.cube}"
            )


def _notify_on_rank_0(message: str) -> None:
    if mr.rank() == 0:
        print_notice(message)


def _format_summary(clusters: Clusters, noun: str) -> str:
    """Returns the totals and a table of the fullest dense cells, as text."""
    lines = [
        f"{noun}: {clusters.points:,} ({clusters.skipped:,} skipped)",
        f"a dense cell holds: {clusters.min_count:,} or more",
        f"level: {clusters.level}",
        f"dense cells: {len(clusters.cells):,}",
    ]
    if "shift" in clusters:
        lines.insert(3, f"grid moved by: {clusters.shift:.3g} of the cube's side")
    rows = [("key", "count", "low", "high")] if clusters.cells else []
    for cell in clusters.cells[:_MAX_CELLS_LISTED]:
        low, high = (" ".join(f"{v:.9g}" for v in corner) for corner in (cell.low, cell.high))
        rows.append((cell.key or "(root)", f"{cell.count:,}", low, high))
    if rows:
        key_width, count_width, low_width, _ = (
            max(map(len, column)) for column in zip(*rows, strict=True)
        )
        lines += [
            "",
            *(
                f"{key:{key_width}}  {count:>{count_width}}  {low:{low_width}}  {high}"
                for key, count, low, high in rows
            ),
        ]
    if len(clusters.cells) > _MAX_CELLS_LISTED:
        lines.append(f"and {len(clusters.cells) - _MAX_CELLS_LISTED:,} more; --json lists them all")
    return "\n".join(lines)
