"""The operators and methods of dicts."""

from typing import Any

from mrgraph.lowering.python.prelude.intrinsics import ABSENT, discard, is_same, last_item


def update(mapping: Any, source: Any, /) -> None:
    for key, value in source.items() if isinstance(source, dict) else source:
        mapping[key] = value


def merged(first: Any, second: Any) -> Any:
    mapping = copy(first)
    update(mapping, second)
    return mapping


def copy(source: Any, /) -> Any:
    mapping: Any = {}
    update(mapping, source)
    return mapping


def from_keys(keys: Any, value: Any = None, /) -> Any:
    return {key: value for key in keys}  # noqa: C420


def setdefault(mapping: Any, key: Any, default: Any = None, /) -> Any:
    if key not in mapping:
        mapping[key] = default
    return mapping[key]


def pop(mapping: Any, key: Any, default: Any = ABSENT, /) -> Any:
    if default is not ABSENT and key not in mapping:
        return default
    value = mapping[key]
    discard(mapping, key)
    return value


def popitem(mapping: Any, /) -> Any:
    if not mapping:
        raise KeyError
    item = last_item(mapping)
    discard(mapping, item[0])
    return item


def equal(first: Any, second: Any) -> Any:
    if len(first) != len(second):
        return False
    for key, value in first.items():
        if key not in second or not is_same(value, second[key]):
            return False
    return True


def update_from_dict(mapping: Any, source: Any) -> None:
    for key, value in source.items():
        mapping[key] = value
