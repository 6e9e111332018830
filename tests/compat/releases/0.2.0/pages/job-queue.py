from pathlib import Path

import mrgraph as mr

Path("log.txt").write_text("ok start\nerror disk\nok stop\n")
lines = mr.read_text("log.txt")

queue = mr.JobQueue(weights=(0.5, 0.5))
total = queue.submit(lines.count(), fee=1)
errors = queue.submit(lines.filter(lambda line: "error" in line), fee=10, deadline=60)
order = queue.run()

assert order == [errors, total]
assert (total.result(), errors.result()) == (3, ["error disk"])
