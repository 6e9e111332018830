"""The `mrgraph` command.

Each subcommand is a module in `commands/` and an entry in `_COMMANDS`.
"""

import argparse
import atexit
import contextlib
import gc
import io
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import mrgraph as mr
from mrgraph.cli import commands, messages
from mrgraph.cli.options import at_least, output_file
from mrgraph.runtime.launch import allocator, ending, launcher
from mrgraph.runtime.launch.mpiexec import python_on_ranks


class _CommandModule(Protocol):
    """A subcommand's module. Its docstring is the description in the command's help."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None: ...

    def run(self, args: argparse.Namespace) -> int | None:
        """Collective. Runs the command, and may return an exit status."""


class _Command(NamedTuple):
    # The module is behind a lambda, so that it is imported only when the command is named.
    load: Callable[[], _CommandModule]
    summary: str
    # Whether it runs a job, of which --report can tell.
    has_report: bool = True


_COMMANDS = {
    "octree": _Command(
        lambda: commands.octree, "find the densest regions of docking poses or points"
    ),
    "wordcount": _Command(lambda: commands.wordcount, "count the words of text files"),
    "calibrate": _Command(
        lambda: commands.calibrate, "measure this machine for the cost model", has_report=False
    ),
    "doctor": _Command(
        lambda: commands.doctor, "check MPI, the launcher, the hosts and Graphviz", has_report=False
    ),
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # A command's objects mostly last as long as it does, so looking for garbage only costs time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    args = _parse_on_every_rank(words)
    try:
        _start_ranks(args.ranks, words)
        allocator.tune_malloc_if_owned(entry_point=True)
        status: int | None = args.run(args)
        sys.stdout.flush()
        if args.report:
            mr.last_run().report(args.report)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python flushes once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        ending.report_fatal_error(lambda: messages.say("interrupted"))
        return 128 + signal.SIGINT
    except (mr.MrgraphError, OSError, ValueError) as error:
        message = messages.describe(error, options=vars(args))
        ending.report_fatal_error(lambda: messages.say(f"error: {message}"))
        return 1
    return status or 0


def _parse_on_every_rank(words: list[str]) -> argparse.Namespace:
    """Rank 0 prints any help or complaint. All ranks then exit, so none need start MPI."""
    launch = launcher.current_launch()
    with contextlib.ExitStack() as muted:
        if launch and launch.rank:
            muted.enter_context(contextlib.redirect_stdout(io.StringIO()))
            muted.enter_context(contextlib.redirect_stderr(io.StringIO()))
        try:
            return _parser(words[0] if words else None).parse_args(words)
        except SystemExit:
            atexit.unregister(ending.wait_for_all_to_exit)
            if launch and launch.rank:
                # A launcher that saw this rank fail might stop rank 0 before it has printed.
                raise SystemExit(0) from None
            raise


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mrgraph",
        description="Data analysis on MPI. Run a command under mpiexec or srun, or give it -n.",
    )
    parser.add_argument("--version", action="version", version=f"mrgraph {mr.__version__}")
    parser.set_defaults(report=None)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, command in _COMMANDS.items():
        subparser = subparsers.add_parser(name, help=command.summary)
        if name != chosen:
            continue
        module = command.load()
        # Before Python 3.14, argparse takes -1e3 for an option.
        subparser._negative_number_matcher = re.compile(r"-\.?\d")
        module.add_arguments(subparser)
        subparser.description = module.__doc__
        subparser.set_defaults(run=module.run)
        running = subparser.add_argument_group("running")
        running.add_argument("-n", "--ranks", type=at_least(1), help="start this many ranks")
        if command.has_report:
            running.add_argument(
                "--report",
                metavar="FILE",
                type=output_file,
                help="write an HTML report of where time and memory went",
            )
    return parser


def _start_ranks(ranks: int | None, words: list[str]) -> None:
    """Becomes the launcher of the same command, unless this process is a rank already."""
    if ranks is None:
        return
    if launch := launcher.current_launch():
        if launch.size not in (None, ranks):
            raise ValueError(f"{launch.launcher} started {launch.size} ranks, so drop -n {ranks}")
    elif ranks > 1:
        # -P: files in the working folder must not shadow modules.
        command, environment = python_on_ranks(ranks, ["-P", "-m", "mrgraph", *words])
        os.execve(command[0], command, environment)
