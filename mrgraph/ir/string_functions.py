"""The methods of `expr.str`, and their entries in the table of functions."""

from functools import partial
from typing import Any, Literal

import pyarrow as pa

from mrgraph.functions import regex, regex_syntax, strings, strptime, values, zones
from mrgraph.functions.constants import plain_value
from mrgraph.functions.function import Function, Nulls, arrow_kernel, checked, returns
from mrgraph.ir.function_table import (
    ExprT,
    Namespace,
    defines,
    integer_option,
    one_of,
    text_option,
    unary_method,
)

_safe = partial(checked, can_raise=False)


def _literal_test(name: str, arrow_name: str, **traits: Any) -> Function:
    rule = returns(pa.bool_(), accepts=values.is_string_or_binary)
    kernel = arrow_kernel(arrow_name, "pattern")
    return Function(name, rule, Nulls.PROPAGATE, kernel, can_raise=False, **traits)


def _pattern_option(pattern: Any) -> str:
    """Returns a user's regular expression. Raises ValueError if it is invalid."""
    regex_syntax.parse(text := text_option("a pattern", pattern))
    return text


class StringFunctions(Namespace[ExprT]):
    """The functions on text. Lengths and positions count Unicode characters, not bytes."""

    def _test(self, name: str, text: Any) -> ExprT:
        if not isinstance(text, str | bytes):
            raise TypeError(f"{name} takes text, not {text!r}")
        return self._call(name, options=(plain_value(text),))

    @defines(_literal_test("str.startswith", "starts_with", selectivity=0.2))
    def startswith(self, text: str) -> ExprT:
        """Tests for a literal prefix. Letter case matters."""
        return self._test("str.startswith", text)

    @defines(_literal_test("str.endswith", "ends_with", selectivity=0.2))
    def endswith(self, text: str) -> ExprT:
        """Tests for a literal suffix. Letter case matters."""
        return self._test("str.endswith", text)

    @defines(_literal_test("str.contains", "match_substring"))
    @defines(_safe("str.contains_regex", partial(strings.fixed_type, pa.bool_()), regex.contains))
    def contains(self, text: str, *, regex: bool = False) -> ExprT:
        """Looks for literal text, or with `regex` for a regular expression. Letter case matters."""
        if regex:
            return self._call("str.contains_regex", options=(_pattern_option(text),))
        return self._test("str.contains", text)

    len_chars = unary_method(
        _safe("str.len_chars", partial(strings.fixed_type, pa.int64()), strings.length),
        "Counts the characters.",
    )
    to_lowercase = unary_method(
        _safe("str.to_lowercase", strings.same_type, partial(strings.change_case, "lower")),
        "Converts to lower case, as `str.lower` does.",
    )
    to_uppercase = unary_method(
        _safe("str.to_uppercase", strings.same_type, partial(strings.change_case, "upper")),
        "Converts to upper case, as `str.upper` does.",
    )

    @defines(_safe("str.strip_chars", strings.same_type, strings.strip))
    def strip_chars(self, characters: str | None = None) -> ExprT:
        """Removes any of `characters`, or else white space, from both ends."""
        options = () if characters is None else (text_option("characters", characters),)
        return self._call("str.strip_chars", options=options)

    @defines(_safe("str.slice", strings.slice_type, strings.slice_characters))
    def slice(self, offset: int | ExprT, length: int | ExprT | None = None) -> ExprT:
        """Gives `length` characters from `offset`, or all the rest.

        A negative offset counts from the end. Positions outside the text give no characters.
        """
        if isinstance(length, int) and length < 0:
            raise ValueError(f"length must be 0 or more, not {length}")
        return self._call("str.slice", offset, *(() if length is None else (length,)))

    @defines(
        _safe(
            "str.split",
            strings.split_type,
            regex.split,
            keywords=(("inclusive", False), ("literal", True)),
        )
    )
    def split(self, by: str, *, inclusive: bool = False, literal: bool = True) -> ExprT:
        """Gives the list of the parts between separators. An empty `by` gives the characters.

        With `inclusive`, each part keeps the separator after it. Unless `literal`, `by` is a
        regular expression.
        """
        by = text_option("by", by) if literal else _pattern_option(by)
        return self._call("str.split", options=(by, bool(inclusive), bool(literal)))

    @defines(
        _safe(
            "str.replace", strings.same_type, regex.replace, keywords=(("literal", False), ("n", 1))
        )
    )
    def replace(self, pattern: str, value: str, *, literal: bool = False, n: int = 1) -> ExprT:
        """Replaces the first `n` matches of a regular expression, or all if `n` is negative.

        In `value`, `$1` or `${1}` is a group, `${name}` a named group, and `$$` a dollar sign. With
        `literal`, both arguments are plain text.
        """
        pattern, value = text_option("a pattern", pattern), text_option("value", value)
        if not literal:
            regex_syntax.parse_replacement(regex_syntax.parse(pattern), value)
        options = pattern, value, bool(literal), integer_option("n", n)
        return self._call("str.replace", options=options)

    @defines(_safe("str.extract", strings.same_type, regex.extract))
    def extract(self, pattern: str, group_index: int = 1) -> ExprT:
        """Gives a group of the first match of a regular expression. Group 0 is the whole match.

        The result is null if nothing matches, or if the group takes no part in the match.
        """
        pattern, group = _pattern_option(pattern), integer_option("group_index", group_index)
        regex_syntax.parse(pattern).check_group(group)
        return self._call("str.extract", options=(pattern, group))

    @defines(
        checked(
            "str.to_datetime",
            strptime.timestamp_type,
            strptime.to_timestamps,
            is_safe_with=strptime.never_raises,
            keywords=(
                *(("format", None), ("time_unit", "us"), ("time_zone", None)),
                *(("strict", True), ("ambiguous", "raise")),
            ),
        )
    )
    def to_datetime(
        self,
        format: str | None = None,
        *,
        time_unit: Literal["s", "ms", "us", "ns"] | None = None,
        time_zone: str | None = None,
        strict: bool = True,
        ambiguous: Literal["raise", "earliest", "latest", "null"] = "raise",
    ) -> ExprT:
        """Reads timestamps in a format such as "%d/%m/%Y %H:%M", or else in ISO 8601.

        Text with no offset is read on the clock of `time_zone`, and `ambiguous` says what to do
        with a time that this clock shows twice. Text that is not a time raises an error if
        `strict`, and gives null otherwise.
        """
        format = None if format is None else text_option("format", format)
        implied = strptime.implied_type(format)
        unit = one_of("time_unit", time_unit or implied.unit, ("s", "ms", "us", "ns"))
        zone = implied.tz if time_zone is None else text_option("time_zone", time_zone)
        if zone is not None:
            zones.check_zone(zone)
        choice = one_of("ambiguous", ambiguous, ("raise", "earliest", "latest", "null"))
        return self._call("str.to_datetime", options=(format, unit, zone, bool(strict), choice))
