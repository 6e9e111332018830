"""Compares random compiled functions with plain Python: fuzz_compiler.py [SEED [COUNT]]

The jobs have the seeds SEED, SEED + 1 and so on, so `fuzz_compiler.py SEED 1` repeats one of them,
and also prints its source. Each seed is printed before its job runs, in case the process crashes.
"""

import ast
import faulthandler
import os
import signal
import sys
import time

from differential import Mismatch
from random_functions import Case, Tally, random_case

_MAX_FAILURES = 5
_SHRINK_SECONDS = 45
_JOB_SECONDS = 120


class _TooSlow(BaseException):
    """Stops a shrunken function that no longer ends. `except Exception` does not catch it."""


def _stop(*_):
    raise _TooSlow


def _mismatch_of(case, problem):
    """Returns the case's Mismatch if it is of the same kind as the one being shrunk."""
    signal.alarm(5)
    try:
        case.run()
    except Mismatch as mismatch:
        return mismatch if mismatch.problem == problem else None
    except (Exception, _TooSlow):
        return None
    finally:
        signal.alarm(0)
    return None


def _limits_size(node):
    """Returns whether the generator may have written `node` to keep a value small."""
    if isinstance(node, ast.BinOp):
        return isinstance(node.op, ast.Mod | ast.Div)
    return isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice)


def _replacements(node):
    """Returns the simpler nodes that could stand in for `node`. None stands for no node at all."""
    if isinstance(node, ast.stmt):
        has_body = isinstance(node, ast.If | ast.Try) and "len(" not in ast.unparse(node)[:8]
        return [None, node.body] if has_body else [None]
    if not isinstance(node, ast.expr) or _limits_size(node):
        return []
    children = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    return children[1:] if isinstance(node, ast.Call) and node.args else children


def _simpler_sources(source):
    """Yields the source with one statement removed, or one node replaced by a part of it."""
    tree = ast.parse(source)
    for parent in list(ast.walk(tree)):
        for field, value in ast.iter_fields(parent):
            if isinstance(value, list):
                variants = [
                    value[:index] + (new if isinstance(new, list) else [new]) + value[index + 1 :]
                    for index, node in enumerate(value)
                    for new in [
                        *([[]] if isinstance(parent, ast.Tuple | ast.List) else []),
                        *([] if new is None else new for new in _replacements(node)),
                    ]
                ]
            else:
                variants = _replacements(value)
            for variant in variants:
                setattr(parent, field, variant)
                try:
                    text = ast.unparse(tree)
                except (ValueError, AttributeError):
                    continue
                finally:
                    setattr(parent, field, value)
                yield text


def shrink(case, mismatch):
    """Returns a smaller case that fails in the same way, and its Mismatch."""
    signal.signal(signal.SIGALRM, _stop)
    deadline = time.monotonic() + _SHRINK_SECONDS
    if mismatch.record is not ...:
        for records in ([mismatch.record], [*case.records[:4], mismatch.record]):
            if found := _mismatch_of(Case(case.source, records), mismatch.problem):
                case, mismatch = Case(case.source, records), found
                break
    while True:
        for source in sorted(
            set(_simpler_sources(case.source)), key=lambda text: (len(text), text)
        ):
            if time.monotonic() > deadline or len(source) >= len(case.source):
                return case, mismatch
            if found := _mismatch_of(Case(source, case.records), mismatch.problem):
                case, mismatch = Case(source, case.records), found
                break
        else:
            return case, mismatch


def main(seed=0, count=300):
    faulthandler.enable()
    tally, failed = Tally(), []
    for number in range(seed, seed + count):
        print(f"seed {number}", end="\r" if sys.stdout.isatty() else "\n", flush=True)
        faulthandler.dump_traceback_later(_JOB_SECONDS, exit=True)
        case = random_case(number)
        if count == 1:
            print(case.source, flush=True)
        try:
            tally.add(case.run())
        except Mismatch as mismatch:
            print(f"\nseed {number} fails:\n\n{case.source}\n\n{mismatch}", flush=True)
            case, smaller = shrink(case, mismatch)
            print(f"\nseed {number}, shrunk:\n\n{case.source}\n\n{smaller}\n", flush=True)
            failed.append(number)
        except Exception as error:
            error.add_note(f"seed {number}:\n\n{case.source}")
            raise
        if len(failed) == _MAX_FAILURES:
            break
    faulthandler.cancel_dump_traceback_later()
    print(f"\n{tally}\n" + (f"these seeds failed: {failed}" if failed else "no mismatch"))
    return 1 if failed else 0


if __name__ == "__main__":
    if "PYTHONHASHSEED" not in os.environ:
        # The order of a set of texts depends on the hash seed, so the hash seed is fixed.
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "1"})
    sys.exit(main(*map(int, sys.argv[1:])))
