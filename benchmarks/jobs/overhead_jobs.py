"""Three jobs that compiling cannot speed up, and their inputs. It must not slow them down."""

import re

READING = r"(\w+)-(\d+) level=(\d+)"


def sensor_level(line):
    sensor, level = line.split(" level=")
    return sensor, int(level)


def checksum(line):
    """The product needs more than 64 bits in about nineteen records out of twenty."""
    account, serial = map(int, line.split())
    return account % 1000, (account * serial + 12345) % 1_000_000_007


JOBS = {
    "short": ([("map", sensor_level)], lambda a, b: a + b),
    "regex": (
        [
            ("map", lambda line: re.match(READING, line)),
            ("filter", lambda match: match is not None),
            ("map", lambda match: (match[1], int(match[3]))),
        ],
        lambda a, b: a + b,
    ),
    "big-integers": ([("map", checksum)], lambda a, b: a + b),
}


def inputs(rng):
    """Returns each job's number of blocks, and a function that makes one block."""

    def readings(count=50_000):
        numbers = rng.integers(0, 1000, (count, 2)).tolist()
        return [f"site{sensor % 100}-{sensor} level={level}" for sensor, level in numbers]

    def accounts(count=50_000):
        numbers = rng.integers(0, 30_000_000_000, (count, 2)).tolist()
        return [f"{account} {serial}" for account, serial in numbers]

    return {"short": (4, readings), "regex": (200, readings), "big-integers": (240, accounts)}
