"""Python's library, written in the subset that the compiler takes.

These functions are never run. The compiler inlines them, as it does a user's own, so each is
specialized to the types at its call. A test of a type or of a constant costs nothing at run time.
Each must take the same steps as CPython wherever the order can show.
"""
