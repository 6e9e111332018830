"""Small shuffle spaces, and a reducer that yields the groups that it receives."""

import mrgraph as mr


def seen(*groups):
    yield tuple((key, tuple(sorted(values))) for key, values in groups)


def space_of(**maps):
    return mr.ShuffleSpace(**{name: mr.from_sequence(pairs) for name, pairs in maps.items()})


def numbered(count, value=0):
    return [(key, value) for key in range(count)]
