"""Random context settings, none of which may change a result."""


def random_settings(rng):
    return {
        "combiner": rng.choice(["pipeline", "naive", "off"]),
        "buffer": rng.choice([1, 300, None]),
        "memory": rng.choice(["64KB", None]),
        "garbage": rng.choice([0, None]),
    }
