import mrgraph as mr

context = mr.Context(ranks=2)

squares = mr.from_sequence(range(1000)).map(lambda n: n * n).persist()
assert squares.sum().compute() == 332_833_500
assert mr.last_run().ranks == 2

context.close()
