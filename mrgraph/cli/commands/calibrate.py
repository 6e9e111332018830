"""Measure the constants of the cost model, and store them for later jobs.

Run this command the way you run your jobs: on the same kind of host, with the same number of ranks
per host.
"""

import argparse
import contextlib
import tempfile
from pathlib import Path

import mrgraph as mr
from mrgraph.cli.messages import print_notice
from mrgraph.cli.options import at_least, output_file
from mrgraph.driver.current import current_engine
from mrgraph.driver.machine_file import machine_path, save_machine

_MIN_ROWS = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        metavar="FILE",
        type=output_file,
        help="the file to write"
        " (default: $MRGRAPH_CALIBRATION, or else ~/.config/mrgraph/calibration.json)",
    )
    parser.add_argument(
        "--scratch",
        metavar="DIR",
        default=".",
        help="a folder for temporary files that all ranks share (default: the working folder)",
    )
    parser.add_argument(
        "--rows",
        type=at_least(_MIN_ROWS),
        default=1 << 22,
        help="the number of rows per rank in the test jobs (default: %(default)s)",
    )
    parser.add_argument(
        "--repeats", type=at_least(1), default=3, help="how often to run each job (default: 3)"
    )


def run(args: argparse.Namespace) -> None:
    """Collective. Runs the test jobs. Rank 0 saves and prints the constants."""
    from mrgraph.calibration import calibrate  # Deferred, because it imports NumPy and Arrow.

    engine, output = current_engine(), Path(args.output or machine_path())
    with contextlib.ExitStack() as cleanup:

        def create_folders() -> Path:
            output.parent.mkdir(parents=True, exist_ok=True)
            scratch = tempfile.TemporaryDirectory(prefix="mrgraph-calibrate-", dir=args.scratch)
            return Path(cleanup.enter_context(scratch)).resolve()

        seconds = calibrate(engine.decide("calibrate", 0, create_folders), args.rows, args.repeats)
    if mr.rank() == 0:
        save_machine(seconds, mr.size(), len(set(engine.transport.hosts)), output)
        for name, value in seconds.items():
            print(f"{name:14}{value * 1e9:12,.2f} ns")
        print_notice(f"saved in {output}")
        if mr.size() == 1:
            print_notice(
                "a single rank sends no data: pass -n 2 or more to measure byte (g) and barrier (l)"
            )
