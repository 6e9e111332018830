"""The operations that the prelude needs and Python lacks. `library.py` gives their code."""

from typing import Any, NoReturn

# The default of an argument for which None is a value like any other.
ABSENT: Any = object()


class Intrinsic:
    """A function that exists only in compiled code."""

    def __call__(self, *arguments: Any) -> Any:
        raise NotImplementedError


def fall_back() -> NoReturn:
    """Leaves the record to the interpreter."""
    raise NotImplementedError


# unbound() is the value of a variable that is not read until it has been assigned again.
unbound = Intrinsic()
# ask_python(cls, function, *arguments) lets CPython call a function whose result has that class.
ask_python = Intrinsic()
# native(name, *numbers) calls a function of the C++ library.
native = Intrinsic()
# exact(name, *floats) is an LLVM intrinsic that has no error beyond one rounding, such as "fma".
exact = Intrinsic()
# to_float(number) converts a number, but not text.
to_float = Intrinsic()
# is_same(a, b) compares two items of containers.
is_same = Intrinsic()

# shrink(items, size) drops the end of a list.
shrink = Intrinsic()
# move(items, source, target) moves a list's item, and shifts those between the two positions.
move = Intrinsic()
# sort_by(items, keys, reverse) sorts a list by another one.
sort_by = Intrinsic()

# discard(table, key) removes a key from a dict or a set, and returns whether it was there.
discard = Intrinsic()
# last_item(mapping) returns the last key and value of a dict that is not empty.
last_item = Intrinsic()
# in_any_order(iterable) gives a set's items in the quickest order, and leaves other values alone.
in_any_order = Intrinsic()
# lose_order(items) notes that the order of a set is no longer known.
lose_order = Intrinsic()
