"""Describes the flags of the installed command, and finds what a later description breaks.

The command is started as `python -m mrgraph` starts it, and stopped when it gives its arguments to
argparse. So nothing here depends on the modules that make it up. Run this file to print the
description as JSON.
"""

import argparse
import contextlib
import json
import runpy
import sys
from unittest import mock


class _Stopped(BaseException):
    pass


def _parser_for(*words):
    parsers = []

    def stop(parser, *arguments, **options):
        parsers.append(parser)
        raise _Stopped

    with (
        mock.patch.object(argparse.ArgumentParser, "parse_known_args", stop),
        mock.patch.object(argparse.ArgumentParser, "parse_args", stop),
        mock.patch.object(sys, "argv", ["mrgraph", *words]),
        contextlib.suppress(_Stopped),
    ):
        runpy.run_module("mrgraph", run_name="__main__")
    return parsers[0]


def _commands_of(parser):
    return next(action.choices for action in parser._actions if action.nargs == argparse.PARSER)


def describe_parser(parser):
    """An entry for each spelling of each flag, and for each positional argument by its number."""
    entries, positionals = {}, 0
    for action in parser._actions:
        if action.nargs == argparse.PARSER:
            continue
        groups = [g for g in parser._mutually_exclusive_groups if action in g._group_actions]
        rivals = [other for group in groups for other in group._group_actions]
        entry = {
            "values": 1 if action.nargs is None else action.nargs,
            "repeats": isinstance(action, argparse._AppendAction),
            "default": None if action.default == argparse.SUPPRESS else action.default,
            "choices": action.choices and list(action.choices),
            "required": action.required,
            "one of a required group": any(group.required for group in groups),
            "excludes": [s for r in rivals if r is not action for s in r.option_strings],
        }
        positionals += not action.option_strings
        entries |= dict.fromkeys(action.option_strings or [f"argument {positionals}"], entry)
    return entries


def describe():
    top = _parser_for()
    commands = {"mrgraph": describe_parser(top)}
    for name in _commands_of(top):
        commands[f"mrgraph {name}"] = describe_parser(_commands_of(_parser_for(name))[name])
    return commands


def breaks(released, current):
    """A sentence for each way in which a command line for `released` could fail on `current`."""
    found = []
    for command, old in released.items():
        changes = flag_breaks(old, current[command]) if command in current else ["this is gone"]
        found += [f"{command}: {change}" for change in changes]
    return found


def flag_breaks(old, new):
    for flag, before in old.items():
        if (after := new.get(flag)) is None:
            yield f"{flag} is gone"
            continue
        for aspect in "values", "repeats", "default":
            if after[aspect] != before[aspect]:
                yield f"{flag} had {aspect} {before[aspect]!r}, and now has {after[aspect]!r}"
        if after["choices"] and not set(before["choices"] or [None]) <= set(after["choices"]):
            yield f"{flag} has fewer choices"
        for aspect in "required", "one of a required group":
            if after[aspect] and not before[aspect]:
                yield f"{flag} is now {aspect}"
        for rival in sorted((old.keys() & after["excludes"]) - set(before["excludes"])):
            yield f"{flag} now excludes {rival}"
    for flag, added in new.items():
        joins_a_group = any(rival in old for rival in added["excludes"])
        is_needed = added["required"] or (added["one of a required group"] and not joins_a_group)
        if flag not in old and is_needed:
            yield f"the new {flag} is required"


if __name__ == "__main__":
    print(json.dumps(describe(), default=str))
