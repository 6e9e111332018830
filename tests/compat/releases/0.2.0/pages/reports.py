import mrgraph as mr

numbers = mr.from_sequence(range(10_000)).persist()
for modulus in 2, 30, 400:
    numbers.map(lambda n: n % modulus).frequencies().compute()

run = mr.last_run()
assert run.shuffles == 1
run.report("run.html")

run.save("run.json")

if mr.rank() == 0:
    saved = mr.Run.load("run.json")
    assert saved.supersteps == run.supersteps
    saved.report("again.html")
