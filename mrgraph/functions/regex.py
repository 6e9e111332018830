"""The kernels of the functions that search text for a regular expression or a separator.

Arrow runs them with RE2, whose word boundaries know only ASCII letters. So if a pattern has one,
the rows that have other letters are done again by Python's `re`.

Arrow finds all matches correctly, but to split or to replace only some, it searches pieces of a
row, in which `^` and word boundaries match in the wrong places. These kernels have it replace all
matches instead, by text with markers: bytes that UTF-8 never uses.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.data import columns
from mrgraph.functions import lists, regex_syntax, strings, values
from mrgraph.functions.regex_syntax import Pattern
from mrgraph.functions.strings import Bytes, Positions
from mrgraph.functions.values import arrow, to_numpy, valid_rows

_MARKER = b"\xff"

# The parts of a replacement: text, markers, and the numbers of groups.
_Parts = Sequence[str | bytes | int]


def _is_ascii(column: pa.Array) -> bool:
    return strings.is_ascii(strings.bytes_of(column)[0])


def _corrected(
    result: pa.Array,
    column: pa.Array,
    pattern: Pattern,
    by_python: Callable[[re.Pattern[str], str], bool | bytes | None],
) -> pa.Array:
    """Replaces RE2's result in the rows where its word boundaries may be wrong."""
    if not pattern.has_word_boundary or _is_ascii(column):
        return result
    # This removes ASCII from the word characters, since RE2 cannot intersect classes.
    others = arrow("replace_substring_regex", column, pattern=r"[\x00-\x7f]+", replacement="")
    has_letters = arrow("match_substring_regex", others, pattern=f"[{regex_syntax.WORD}]")
    rows = columns.rows_where(values.true_rows(has_letters))
    if not len(rows):
        return result
    compiled = pattern.for_python()
    redone = [by_python(compiled, text) for text in columns.to_list(columns.take(column, rows))]
    if result.type == pa.bool_():
        corrections = values.from_numpy(np.array(redone))
    else:
        texts: list[Any] = [text or b"" for text in redone]
        data = np.frombuffer(b"".join(texts), np.uint8)
        offsets = lists.offsets_of(np.array(list(map(len, texts))))
        valid = np.array([text is not None for text in redone])
        corrections = strings.from_bytes(result.type, data, offsets, valid)
    sources = np.arange(len(result), dtype=np.uint32)
    sources[rows] = len(result) + np.arange(len(rows))
    return columns.take(columns.concat([result, corrections]), sources)


def contains(column: pa.Array, text: str) -> pa.Array:
    pattern = regex_syntax.parse(text)
    found = arrow("match_substring_regex", column, pattern=pattern.for_re2(_is_ascii(column)))
    return _corrected(found, column, pattern, lambda compiled, row: bool(compiled.search(row)))


def extract(column: pa.Array, text: str, group: int) -> pa.Array:
    """Asks Arrow for positions, because its text is the same for an empty and an unused group."""
    pattern, (data, offsets) = regex_syntax.parse(text), strings.bytes_of(column)
    matches = arrow(
        "extract_regex_span", column, pattern=pattern.for_re2(_is_ascii(column), [group])
    )
    spans = matches.field(0)
    is_found = values.present_rows(matches) & values.present_rows(spans)
    skipped, lengths = to_numpy(spans.values)[: 2 * len(column)].reshape(-1, 2).T * is_found
    starts = offsets[:-1] + skipped
    found = strings.substrings(column.type, data, starts, starts + lengths, is_found)

    def by_python(compiled: re.Pattern[str], row: str) -> bytes | None:
        match = compiled.search(row)
        return None if match is None or match[group] is None else match[group].encode()

    return _corrected(found, column, pattern, by_python)


def _replace_matches(
    column: pa.Array, pattern: Pattern, parts: _Parts, only_first: bool = False
) -> pa.Array:
    """Replaces all matches, or `only_first` if the pattern has no anchor."""
    pieces = [part.encode() if isinstance(part, str) else part for part in parts]
    captured = sorted({part for part in pieces if isinstance(part, int) and part})
    numbers = {group: number for number, group in enumerate([0, *captured])}
    rewrite = b"".join(
        b"\\%d" % numbers[part] if isinstance(part, int) else part.replace(b"\\", b"\\\\")
        for part in pieces
    )
    for_re2 = pattern.for_re2(_is_ascii(column), captured)
    replaced = arrow(
        "replace_substring_regex",
        column,
        pattern=for_re2,
        replacement=rewrite,
        max_replacements=1 if only_first else None,
    )

    def by_python(compiled: re.Pattern[str], row: str) -> bytes:
        output, end = [], None
        for match in compiled.finditer(row):
            if match.end() != end:  # RE2 skips an empty match just after another match.
                output.append(row[end or 0 : match.start()].encode())
                output += [(match[p] or "").encode() if isinstance(p, int) else p for p in pieces]
                end = match.end()
        return b"".join([*output, row[end or 0 :].encode()])

    return _corrected(replaced, column, pattern, by_python)


def _without_markers(marked: pa.Array) -> tuple[Bytes, Positions, Positions, Positions]:
    """Removes the markers from a column.

    Returns its bytes, the offsets of its rows, the offsets at which the markers were, and the
    number of markers before each offset of a row.
    """
    data, offsets = strings.bytes_of(marked)
    is_marker = data == _MARKER[0]
    markers = np.flatnonzero(is_marker)
    before = np.searchsorted(markers, offsets)
    return data[~is_marker], offsets - before, markers - np.arange(len(markers)), before


def replace(column: pa.Array, text: str, value: str, is_literal: bool, count: int) -> pa.Array:
    if not count:
        return column
    if text and (is_literal or (regex_syntax.escaped(text) == text and "$" not in value)):
        limit = count if count > 0 else None
        return arrow(
            "replace_substring", column, pattern=text, replacement=value, max_replacements=limit
        )
    pattern = regex_syntax.parse(text)
    parts = (value,) if is_literal else regex_syntax.parse_replacement(pattern, value)
    if count < 0 or (count == 1 and not pattern.has_anchor):
        return _replace_matches(column, pattern, parts, only_first=count == 1)
    # Each match is kept beside its replacement, and then one of the two is cut out.
    marked = _replace_matches(column, pattern, [_MARKER, 0, _MARKER, *parts, _MARKER])
    data, offsets, markers, markers_before = _without_markers(marked)
    (start, middle, end), matches_before = markers.reshape(-1, 3).T, markers_before // 3
    place_in_row = np.arange(len(start)) - matches_before[:-1].repeat(np.diff(matches_before))
    is_replaced = place_in_row < count
    cut_starts, cut_stops = np.where(is_replaced, [start, middle], [middle, end])
    starts, stops = np.append(0, cut_stops), np.append(cut_starts, len(data))
    kept, _ = strings.bytes_of(strings.substrings(column.type, data, starts, stops, None))
    offsets -= lists.offsets_of(cut_stops - cut_starts)[matches_before]
    return strings.from_bytes(column.type, kept, offsets, valid_rows(column))


def split(column: pa.Array, by: str, is_inclusive: bool, is_literal: bool) -> pa.Array:
    if is_literal and by and not is_inclusive:
        return arrow("split_pattern", column, pattern=by)
    if is_literal and not by:
        data, offsets = strings.bytes_of(column)
        bounds = strings.character_bounds(data)
        characters = strings.from_bytes(column.type, data, bounds, None)
        return _as_lists(characters, np.searchsorted(bounds, offsets), column)
    pattern = regex_syntax.parse(regex_syntax.escaped(by) if is_literal else by)
    marked = _replace_matches(column, pattern, [0, _MARKER] if is_inclusive else [_MARKER])
    data, offsets, markers, markers_before = _without_markers(marked)
    # A part ends at each marker, and at the end of each row.
    ends = np.insert(markers, markers_before[1:], offsets[1:])
    first_parts = markers_before + np.arange(len(offsets))
    if is_inclusive:  # Empty text after the last separator is not a part.
        last_parts = first_parts[1:] - 1
        is_empty = np.diff(ends, prepend=0)[last_parts] == 0
        if not is_literal:  # As in Polars, an empty row is then one part.
            is_empty &= np.diff(markers_before) > 0
        ends = np.delete(ends, last_parts[is_empty])
        first_parts -= lists.offsets_of(is_empty)
    parts = strings.from_bytes(column.type, data, np.append(0, ends), None)
    return _as_lists(parts, first_parts, column)


def _as_lists(parts: pa.Array, offsets: Positions, column: pa.Array) -> pa.Array:
    """Groups the parts into a list for each row of the column that is not null."""
    buffers = [values.bitmap(valid_rows(column)), pa.py_buffer(offsets.astype(np.int32))]
    return pa.Array.from_buffers(pa.list_(parts.type), len(column), buffers, children=[parts])
