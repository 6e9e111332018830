"""Measure the constants of the cost model, and store them for later jobs.

Run it as you run jobs: on the same kind of host, with as many ranks on each.
"""

import argparse
import contextlib
import tempfile
from pathlib import Path

import mrgraph as mr
from mrgraph.cli.messages import say
from mrgraph.cli.options import at_least, output_file
from mrgraph.driver.current import current_engine
from mrgraph.driver.machine_file import machine_path, save_machine

_LEAST_ROWS = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        metavar="FILE",
        type=output_file,
        help="default: $MRGRAPH_CALIBRATION, else ~/.config/mrgraph/calibration.json",
    )
    parser.add_argument(
        "--scratch",
        metavar="DIR",
        default=".",
        help="where to put temporary files; all ranks must see it (default: the working folder)",
    )
    parser.add_argument(
        "--rows",
        type=at_least(_LEAST_ROWS),
        default=1 << 22,
        help="the size of the test jobs, for each rank (default: %(default)s)",
    )
    parser.add_argument(
        "--repeats", type=at_least(1), default=3, help="how often to run them (default: 3)"
    )


def run(args: argparse.Namespace) -> None:
    from mrgraph.calibration import calibrate  # It imports NumPy and Arrow.

    engine, output = current_engine(), Path(args.output or machine_path())
    with contextlib.ExitStack() as cleanup:

        def prepare() -> Path:
            output.parent.mkdir(parents=True, exist_ok=True)
            scratch = tempfile.TemporaryDirectory(prefix="mrgraph-calibrate-", dir=args.scratch)
            return Path(cleanup.enter_context(scratch)).resolve()

        seconds = calibrate(engine.decide("calibrate", 0, prepare), args.rows, args.repeats)
    if mr.rank() == 0:
        save_machine(seconds, mr.size(), len(set(engine.transport.hosts)), output)
        for name, value in seconds.items():
            print(f"{name:14}{value * 1e9:12,.2f} ns")
        say(f"saved in {output}")
        if mr.size() == 1:
            say("one rank exchanges nothing: add -n 2 or more to measure byte (g) and barrier (l)")
