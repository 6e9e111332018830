"""Checks users' regular expressions, and rewrites them for the engine that will run them.

The syntax is that of RE2, which Arrow uses. RE2's own classes of digits, word characters and spaces
have only ASCII, whereas in Polars and Python they cover Unicode, so they are spelled out for it.
"""

import re
import warnings
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from mrgraph.functions.constants import constant
from mrgraph.functions.values import arrow

_ESCAPE = r"\\[pPx]\{[^}]*\}|\\."
_TOKEN = (
    rf"(?s)\\Q.*?(?:\\E|\Z)|{_ESCAPE}|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]"
    r"|\(\?P?<\w+>|\(\?[a-zA-Z-]*[:)]|."
)
_REFERENCE = r"\$(?:\$|\{([^}]+)\}|([A-Za-z0-9_]+))"

# What each class stands for between square brackets. None ends with a single character, which a
# following hyphen would turn into the start of a range.
WORD = r"\pL\pM\p{Nd}\p{Nl}\p{Pc}"
_ASCII_CLASSES = {r"\s": r" \t-\r", r"\S": r"\x00-\x08\x0e-\x1f!-\x{10ffff}"}
_UNICODE_CLASSES = {
    r"\d": r"\p{Nd}",
    r"\D": r"\P{Nd}",
    r"\w": WORD,
    r"\W": r"\pC\pS\pZ\p{No}\p{Pd}\p{Pe}\p{Pf}\p{Pi}\p{Po}\p{Ps}",
    r"\s": r"\t-\r\x85\pZ",
    r"\S": (
        r"\x00-\x08\x0e-\x1f!-\x84\x86-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}"
        r"\x{202a}-\x{202e}\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{10ffff}"
    ),
}
# RE2 can put only the groups from 1 to this number into a replacement.
_MAX_REFERENCES = 9


class Pattern(NamedTuple):
    """A valid regular expression, cut into characters, escapes, classes and starts of groups."""

    text: str
    tokens: tuple[str, ...]
    # The position among the tokens of each group that captures, from group 1 on.
    groups: tuple[int, ...]

    @property
    def has_word_boundary(self) -> bool:
        return r"\b" in self.tokens or r"\B" in self.tokens

    @property
    def has_anchor(self) -> bool:
        """Whether a match may depend on the text around it."""
        return self.has_word_boundary or not {"^", "$", r"\A", r"\z"}.isdisjoint(self.tokens)

    def check_group(self, group: int) -> None:
        if not 0 <= group <= len(self.groups):
            raise ValueError(
                f"the pattern {self.text!r} has no group {group}: put parentheses around the part"
                " that you want, or use group 0 for the whole match"
            )

    def for_re2(self, is_ascii: bool, captured: Sequence[int] = ()) -> str:
        """Returns the pattern in which only the given groups capture, each under a name.

        If the text `is_ascii`, RE2's own classes serve, which are much faster to compile.
        """
        classes = _ASCII_CLASSES if is_ascii else _UNICODE_CLASSES
        tokens = [_with_classes(token, classes) for token in self.tokens]
        for group, place in enumerate(self.groups, 1):
            tokens[place] = f"(?P<g{group}>" if group in captured else "(?:"
        return f"(?P<g0>{''.join(tokens)})" if 0 in captured else "".join(tokens)

    def for_python(self) -> re.Pattern[str]:
        """Returns the pattern for Python's `re`. Raises `re.error` if that lacks its syntax."""
        is_multiline = any(re.match(r"\(\?[a-zA-Z]*m", token) for token in self.tokens)
        spellings = {r"\z": r"\Z", "$": "$" if is_multiline else r"\Z"}
        tokens = [spellings.get(token, token) for token in self.tokens]
        for place in self.groups:
            tokens[place] = "("
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # It only warns that it does not know [[:alpha:]].
            return re.compile("".join(tokens))


def _with_classes(token: str, classes: dict[str, str]) -> str:
    if token.startswith("["):
        return re.sub(_ESCAPE, lambda escape: classes.get(escape[0], escape[0]), token)
    if token == r"\W" and token in classes:
        return f"[^{WORD}]"
    return f"[{classes[token]}]" if token in classes else token


def escaped(text: str) -> str:
    """Returns a pattern that matches the text literally."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


@lru_cache(maxsize=64)
def parse(text: str) -> Pattern:
    """Raises ValueError for a pattern that could fail on any column."""
    tokens = tuple(
        escaped(token[2:].removesuffix(r"\E")) if token.startswith(r"\Q") else token
        for token in re.findall(_TOKEN, text)
    )
    groups = (n for n, token in enumerate(tokens) if re.fullmatch(r"\((\?P?<\w+>)?", token))
    pattern = Pattern(text, tokens, tuple(groups))
    try:
        if r"\C" in tokens:
            raise pa.ArrowInvalid(r"\C could match a part of a character")
        # Older versions of RE2 need the P in a named group.
        as_written = (re.sub(r"^\(\?<", "(?P<", token) for token in tokens)
        for spelling in ("".join(as_written), pattern.for_re2(is_ascii=False)):
            arrow("match_substring_regex", constant(""), pattern=spelling)
        if pattern.has_word_boundary:
            pattern.for_python()
    except pa.ArrowInvalid as error:
        reason = str(error).removeprefix("Invalid regular expression: ")
        raise ValueError(f"{text!r} is not a valid regular expression: {reason:.200}") from None
    except (re.error, FutureWarning) as error:
        raise ValueError(
            rf"a pattern with \b or \B must also suit Python's re, unlike {text!r}: {error}"
        ) from None
    return pattern


@lru_cache(maxsize=64)
def parse_replacement(pattern: Pattern, value: str) -> tuple[str | int, ...]:
    """Cuts a replacement into plain text and the numbers of groups."""
    names = {
        pattern.tokens[place].partition("<")[2][:-1]: group
        for group, place in enumerate(pattern.groups, 1)
    }
    names |= {str(group): group for group in range(len(pattern.groups) + 1)}
    parts: list[str | int] = []
    end = 0
    for reference in re.finditer(_REFERENCE, value):
        name = reference[1] or reference[2]
        if name and name not in names:
            raise ValueError(
                f"the pattern {pattern.text!r} has no group {name!r}, which {value!r} refers to:"
                " write ${1} for a group before a letter or digit, and $$ for a dollar sign"
            )
        parts += [value[end : reference.start()], names[name] if name else "$"]
        end = reference.end()
    if len({part for part in parts if isinstance(part, int) and part}) > _MAX_REFERENCES:
        raise ValueError(f"a replacement can use at most {_MAX_REFERENCES} groups")
    return (*parts, value[end:])
