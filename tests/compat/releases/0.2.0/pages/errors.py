import mrgraph as mr

texts = mr.from_sequence(["1", "2", "three", "4"])
try:
    texts.map(int).compute()
except mr.TaskError as error:
    assert error.record == "'three'" and isinstance(error.__cause__, ValueError)

numbers, failures = texts.try_map(int, retries=0)
assert numbers.compute() == [1, 2, 4]
assert [(f.record, f.error) for f in failures.compute()] == [("three", "ValueError")]
