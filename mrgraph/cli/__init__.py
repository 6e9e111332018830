"""The entry point of the `mrgraph` command, which parses arguments and runs a subcommand.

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
    """An entry in the table of subcommands."""

    # The module is behind a lambda, so that it is imported only when the command is named.
    load: Callable[[], _CommandModule]
    summary: str
    # Whether the command runs a job, and therefore accepts --report.
    has_report: bool = True


_COMMANDS = {
    "screen": _Command(
        lambda: commands.screen, "cluster and rank the docking results of a virtual screen"
    ),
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
    """Collective. Runs the command that the arguments name, and returns its exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    # Most objects live as long as the command, so frequent garbage collection only costs time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    args = _parse_on_every_rank(arguments)
    try:
        _start_ranks(args.ranks, arguments)
        allocator.tune_malloc_if_owned(entry_point=True)
        with messages.warnings_as_notices(options=vars(args)):
            status: int | None = args.run(args)
        sys.stdout.flush()
        if args.report:
            mr.last_run().report(args.report)
    except BrokenPipeError:
        # The reader, such as `head`, has closed the pipe. Python flushes standard output again at
        # exit, so it is redirected to avoid a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        ending.report_fatal_error(lambda: messages.print_notice("interrupted"))
        return 128 + signal.SIGINT
    except (mr.MrgraphError, ImportError, OSError, ValueError) as error:
        message = messages.describe(error, options=vars(args))
        ending.report_fatal_error(lambda: messages.print_notice(f"error: {message}"))
        return 1
    return status or 0


def _parse_on_every_rank(arguments: list[str]) -> argparse.Namespace:
    """Parses the arguments. Only rank 0 prints help or a usage error.

    Every rank exits in those cases, so no rank needs to start MPI to wait for the others.
    """
    launch = launcher.current_launch()
    with contextlib.ExitStack() as muted:
        if launch and launch.rank:
            muted.enter_context(contextlib.redirect_stdout(io.StringIO()))
            muted.enter_context(contextlib.redirect_stderr(io.StringIO()))
        try:
            return _build_parser(arguments[0] if arguments else None).parse_args(arguments)
        except SystemExit:
            atexit.unregister(ending.leave_job)
            if launch and launch.rank:
                # A launcher that saw this rank fail might stop rank 0 before it has printed.
                raise SystemExit(0) from None
            raise


def _build_parser(command_name: str | None) -> argparse.ArgumentParser:
    """Builds the parser. Only the named subcommand is imported and given its options."""
    parser = argparse.ArgumentParser(
        prog="mrgraph",
        description="Data analysis on MPI. Run a command under mpiexec or srun, or pass -n.",
    )
    parser.add_argument("--version", action="version", version=f"mrgraph {mr.__version__}")
    parser.set_defaults(report=None)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, command in _COMMANDS.items():
        subparser = subparsers.add_parser(name, help=command.summary)
        if name != command_name:
            continue
        module = command.load()
        # Before Python 3.14, argparse mistakes a number such as -1e3 for an option.
        subparser._negative_number_matcher = re.compile(r"-\.?\d")
        module.add_arguments(subparser)
        subparser.description = module.__doc__
        subparser.set_defaults(run=module.run)
        execution_options = subparser.add_argument_group("running")
        execution_options.add_argument(
            "-n", "--ranks", type=at_least(1), help="the number of ranks to start"
        )
        if command.has_report:
            execution_options.add_argument(
                "--report",
                metavar="FILE",
                type=output_file,
                help="write an HTML report of the job's time and memory use",
            )
    return parser


def _start_ranks(ranks: int | None, arguments: list[str]) -> None:
    """Replaces this process with a launcher that runs the same command on `ranks` ranks.

    If a launcher started this process, the function only checks that the numbers of ranks agree.
    """
    if ranks is None:
        return
    if launch := launcher.current_launch():
        if launch.size not in (None, ranks):
            raise ValueError(f"{launch.launcher} started {launch.size} ranks, so drop -n {ranks}")
    elif ranks > 1:
        # The -P flag keeps files in the working folder from shadowing modules.
        command, environment = python_on_ranks(ranks, ["-P", "-m", "mrgraph", *arguments])
        os.execve(command[0], command, environment)
