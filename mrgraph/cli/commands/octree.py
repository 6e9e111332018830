"""Find the smallest cubes that hold a given share of all points.

A docking pose counts as the point of its least-squares slopes of y on x, z on y and z on x.
"""

import argparse
import dataclasses
import json
import os
from decimal import Decimal

import mrgraph as mr
from mrgraph.apps.octree._cube import AXES, Cube, locate
from mrgraph.apps.octree._formats import FORMATS
from mrgraph.apps.octree._inputs import Dialect, Inputs
from mrgraph.apps.octree._plot import plot
from mrgraph.apps.octree._resume import Checkpoint
from mrgraph.apps.octree._search import Clusters, Search, Threshold
from mrgraph.cli.messages import say
from mrgraph.cli.options import at_least, encoding, output_file
from mrgraph.errors import Message, Option

_POSE_BOUNDS = (-10.0, 10.0)
_SLOPES = ("slope of y on x", "slope of z on y", "slope of z on x")
_CELLS_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="files, folders or globs")
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add(
        "--density", metavar="X", type=share, help="the share of all points that makes a cell dense"
    )
    add("--min-count", metavar="N", type=at_least(1), help="or their number")
    add = parser.add_argument
    add(
        "--bounds",
        nargs=2,
        type=float,
        metavar=("LO", "HI"),
        help="the cube (default: -10 10 for poses, the bounding cube for points)",
    )
    add("--depth", type=int, default=15, help="the most halvings, up to 21 (default: 15)")
    add("--checkpoint", metavar="DIR", help="keep the keys here, or resume from them")

    add = parser.add_argument_group("reading").add_argument
    add("--format", choices=FORMATS, metavar="F", help=f"{', '.join(FORMATS)} (default: by name)")
    add("--columns", nargs=3, metavar=("X", "Y", "Z"), help="their names, or numbers from 1")
    add("--delimiter", metavar="C", type=_unescaped, help=r"between fields, such as ';' or '\t'")
    add("--decimal", choices=(".", ","), metavar="C", default=".", help="the decimal mark")
    add("--skip-rows", metavar="N", type=at_least(0), default=0, help="title lines to pass over")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a CSV file has one")
    add("--comment", metavar="C", default="#", help="what starts a comment in .xyz and .txt")
    add("--nulls", metavar="TEXT", action="append", help="what marks a missing value in CSV")
    add("--encoding", metavar="NAME", type=encoding, default="utf-8", help="(default: utf-8)")

    add = parser.add_argument_group("results").add_argument
    add("--json", action="store_true", help="print the result as JSON, with every dense cell")
    add("--members", metavar="DIR", help="write what lies in each dense cell, as CSV")
    add("--overwrite", action="store_true", help="replace an earlier --members folder")
    add("--plot", metavar="FILE", type=_picture, help="draw the points and the dense cells")
    add("--plan", metavar="FILE", type=output_file, help="draw the plan of the first round")


def share(text: str) -> Decimal:
    float(text)  # argparse reports a ValueError, which Decimal does not raise.
    return Decimal(text)


def _unescaped(text: str) -> str:
    return "\t" if text == r"\t" else text


def _picture(path: str) -> str:
    if not path.lower().endswith((".png", ".svg", ".pdf", ".jpg", ".jpeg")):
        raise argparse.ArgumentTypeError("the name must end in .png, .svg, .pdf or .jpg")
    return output_file(path)


def run(args: argparse.Namespace) -> None:
    threshold = Threshold.of(args.density, args.min_count)
    if args.members and os.path.lexists(args.members) and not args.overwrite:
        raise ValueError(
            Message(f"{args.members} exists; pass ", Option("overwrite", True), " to replace it")
        )
    options = {field.name: getattr(args, field.name) for field in dataclasses.fields(Dialect)}
    inputs = Inputs(args.inputs, Dialect(**options))
    search = _prepare(inputs, args)
    if args.plan:
        search.draw(args.plan)
    found = search.run(threshold)
    noun = "poses" if inputs.are_poses else "points"
    _warn_of_skipped(search, found, inputs.are_poses)
    if args.members:
        from mrgraph.apps.octree._members import members  # It imports Arrow.

        inside = members(inputs.points(with_places=True), search.cube, found)
        inside.to_csv(args.members, overwrite=args.overwrite)
    if args.plot:
        plot(search, found, _SLOPES if inputs.are_poses else AXES, noun, args.plot)
    if mr.rank() == 0:
        print(json.dumps(found) if args.json else _summary(found, noun))


def _prepare(inputs: Inputs, args: argparse.Namespace) -> Search:
    """Collective. A search over the keys: those of a checkpoint, if there is one."""
    bounds = Cube.of(args.bounds or (_POSE_BOUNDS if inputs.are_poses else None))
    if args.checkpoint:
        checkpoint = Checkpoint(args.checkpoint, inputs, bounds, args.depth)
        if stored := checkpoint.load():
            _tell(f"resuming from {args.checkpoint}")
            return Search(stored[1], stored[0], args.depth)
    cube, points = locate(inputs.points(), bounds, args.depth)
    columns = {"key": cube.key(args.depth)}
    if inputs.are_poses:
        x, y, z = (mr.col(axis).is_null() for axis in AXES)
        columns["slopeless"] = x | y | z
    keys = points.select(**columns)
    return Search(checkpoint.store(cube, keys) if args.checkpoint else keys, cube, args.depth)


def _warn_of_skipped(search: Search, found: Clusters, are_poses: bool) -> None:
    """Collective."""
    of_all = f"of {found.points + found.skipped:,}"
    if found.skipped and not are_poses:
        reason = f"outside {search.cube}, missing or not finite"
        _tell(f"warning: skipped {found.skipped:,} {of_all} points: {reason}")
    elif found.skipped:
        slopeless = search.keys.filter(mr.col("slopeless")).count().compute()
        if slopeless:
            _tell(f"warning: skipped {slopeless:,} {of_all} poses: a slope is not defined")
        if steep := found.skipped - slopeless:
            _tell(f"warning: skipped {steep:,} {of_all} poses: a slope is outside {search.cube}")


def _tell(message: str) -> None:
    if mr.rank() == 0:
        say(message)


def _summary(found: Clusters, noun: str) -> str:
    lines = [
        f"{noun}: {found.points:,} ({found.skipped:,} skipped)",
        f"a dense cell holds: {found.min_count:,} or more",
        f"level: {found.level}",
        f"dense cells: {len(found.cells):,}",
    ]
    rows = [("key", "count", "low", "high")] if found.cells else []
    for cell in found.cells[:_CELLS_SHOWN]:
        low, high = (" ".join(f"{v:.9g}" for v in corner) for corner in (cell.low, cell.high))
        rows.append((cell.key or "(root)", f"{cell.count:,}", low, high))
    if rows:
        a, b, c, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines += ["", *(f"{key:{a}}  {n:>{b}}  {low:{c}}  {high}" for key, n, low, high in rows)]
    if len(found.cells) > _CELLS_SHOWN:
        lines.append(f"and {len(found.cells) - _CELLS_SHOWN:,} more; --json lists them all")
    return "\n".join(lines)
