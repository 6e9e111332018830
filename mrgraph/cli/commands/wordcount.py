"""Count the words of text files. Words are split as by Python's str.split.

Each line of the result is word<TAB>count. The lines are written to --output, or else printed with
the most frequent word first.
"""

import argparse
import sys

import mrgraph as mr
from mrgraph.cli.options import add_encoding, at_least


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="files, folders or globs")
    add("--output", metavar="DIR", help="write all counts to this new folder, unsorted")
    add("--overwrite", action="store_true", help="replace an existing --output folder")
    add("--top", metavar="N", type=at_least(0), help="print the N most frequent words")
    add_encoding(add)


def run(args: argparse.Namespace) -> None:
    """Collective. Counts the words, and prints and writes the counts in a single run."""
    words = mr.read_text(args.inputs, encoding=args.encoding).flat_map(str.split)
    counts = words.frequencies().to_table(schema={"word": str, "count": int})
    by, descending = ["count", "word"], [True, False]
    to_print, to_write = [], []
    if args.top is not None:
        to_print.append(counts.topk(args.top, by, descending))
    elif not args.output:
        to_print.append(counts.sort(by, descending))
    if args.output:
        write = counts.to_csv(
            args.output,
            delimiter="\t",
            header=False,
            quote=False,
            overwrite=args.overwrite,
            compute=False,
        )
        to_write.append(write)
    results = mr.compute(*to_print, *to_write, root=0)
    if to_print and mr.rank() == 0:
        for batch in results[0].to_batches():
            pairs = zip(*batch.to_pydict().values(), strict=True)
            sys.stdout.writelines(f"{word}\t{count}\n" for word, count in pairs)
