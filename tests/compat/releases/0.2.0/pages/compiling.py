import re

import mrgraph as mr


def parse(line):
    city, price = line.split(",")
    return city.strip().title(), int(price)


with mr.Context(compile="always"):
    lines = mr.from_sequence(["oslo,3", " oslo,4", f"lima,{10**30}", "# the end"])
    pairs = lines.filter(lambda line: re.match("[^#]", line)).map(parse)
    assert dict(pairs.combine(lambda a, b: a + b).compute())["Oslo"] == 7

    matching, parsing, _ = mr.last_run().functions
    assert matching.reason.startswith("calls re.match, line")
    assert parsing.compiled and parsing.fallbacks == 1
