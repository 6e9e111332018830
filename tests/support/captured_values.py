"""The modules, classes, functions and global values that the functions under test may use."""

import functools
import math
import operator
from collections import namedtuple
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

MODULES = (functools, math, operator, np)

Span = namedtuple("Span", ["start", "stop"], defaults=[10])


class Point(NamedTuple):
    x: float
    y: float
    tag: int = 0

    def norm(self):
        return math.hypot(self.x, self.y)


@dataclass
class Box:
    count: int
    weight: float = 1.5
    label: str = "box"

    @property
    def total(self):
        return self.count * self.weight

    def scaled(self, factor=2):
        return Box(self.count * factor, self.weight, label=self.label)

    def add(self, count):
        self.count += count


@dataclass(frozen=True, order=True)
class Cell:
    row: int
    column: int


def clip(value, low=0, high=10):
    return low if value < low else high if value > high else value


def total_of(*values, start=0):
    for value in values:
        start += value
    return start


def count_down(n):
    while n > 0:
        yield n
        n -= 1


LIMIT = 7
SCALE = 0.75
VERBOSE = True
PREFIX = "the Fox"
MAGIC = b"ab\x00c"
PRIMES = (2, 3, 5, 7, 11)
ENTRY = (4, "four")
OFFSETS = [3, -1, 4, 1, -5, 9]
WEIGHTS = [0.5, -1.25, 3.0, 0.1]
NAMES = ["ann", "Bob", "cy", "a"]
CENTRES = [(0.0, 1.0), (2.5, -1.0), (-3.0, 0.25)]
TRIANGLE = [[1], [1, 1], [1, 2, 1]]
STOP_WORDS = {"the", "a", "of", "fox"}
LUCKY = {8, 0, 16, 3, -1, 100}
SCORES = {"a": 1, "the": -2, "fox": 30, "b": 0}
RATES = {0: 0.5, 1: 1.25, 7: -2.0, -1: 0.1}
ORIGIN = Point(0.5, -2.0, 3)
CRATE = Box(3, 0.25, "crate")
VECTOR = np.array([0.5, -1.5, 2.25, 0.1])
COUNTS = np.array([3, -7, 1, 12], np.int64)
MATRIX = np.array([[1.0, 2.5, -3.0], [0.1, 0.2, 0.3]])
GRID = np.arange(1, 7, dtype=np.int64).reshape(2, 3)
