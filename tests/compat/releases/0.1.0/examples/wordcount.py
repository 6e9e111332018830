"""The ten most frequent words of some text files.

mpiexec -n 4 python examples/wordcount.py 'books/*.txt'
"""

import operator
import sys

import mrgraph as mr

words = mr.read_text(sys.argv[1:]).flat_map(str.split)
counts = words.map(lambda word: (word, 1)).combine(operator.add)  # Or: words.frequencies()
top = counts.topk(10, key=lambda pair: (pair[1], pair[0])).compute()

if mr.rank() == 0:
    for word, count in top:
        print(count, word)
