"""Count the words of text files, split as Python's str.split does.

Lines of word<TAB>count go to --output. Without it they are printed, the most frequent first.
"""

import argparse
import sys

import mrgraph as mr
from mrgraph.cli.options import at_least, encoding


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="files, folders or globs")
    add("--output", metavar="DIR", help="write all counts to this new folder, in no order")
    add("--overwrite", action="store_true", help="replace an earlier --output folder")
    add("--top", metavar="N", type=at_least(0), help="print the N most frequent words")
    add("--encoding", metavar="NAME", type=encoding, default="utf-8", help="(default: utf-8)")


def run(args: argparse.Namespace) -> None:
    words = mr.read_text(args.inputs, encoding=args.encoding).flat_map(str.split)
    counts = words.frequencies().to_table(schema={"word": str, "count": int})
    by, descending = ["count", "word"], [True, False]
    printed, written = [], []
    if args.top is not None:
        printed.append(counts.topk(args.top, by, descending))
    elif not args.output:
        printed.append(counts.sort(by, descending))
    if args.output:
        lines = counts.to_csv(
            args.output,
            delimiter="\t",
            header=False,
            quote=False,
            overwrite=args.overwrite,
            compute=False,
        )
        written.append(lines)
    results = mr.compute(*printed, *written, root=0)
    if printed and mr.rank() == 0:
        for batch in results[0].to_batches():
            pairs = zip(*batch.to_pydict().values(), strict=True)
            sys.stdout.writelines(f"{word}\t{count}\n" for word, count in pairs)
