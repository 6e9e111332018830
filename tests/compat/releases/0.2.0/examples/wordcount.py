"""Prints the ten most frequent words in the given text files.

Usage:
    mpiexec -n 4 python examples/wordcount.py 'books/*.txt'
"""

import operator
import sys

import mrgraph as mr

words = mr.read_text(sys.argv[1:]).flat_map(str.split)
# `words.frequencies()` is a shorter way to write the next line.
counts = words.map(lambda word: (word, 1)).combine(operator.add)
top = counts.topk(10, key=lambda pair: (pair[1], pair[0])).compute()

if mr.rank() == 0:
    for word, count in top:
        print(count, word)
