"""The functions of the "lambdas" job. mrgraph, Dask and PySpark all call these.

They are lambdas so that no engine can replace them with built-in code.
"""

# ruff: noqa: E731

split = lambda line: line.split()
key = lambda word: word
increment = lambda count, word: count + 1
add = lambda a, b: a + b
