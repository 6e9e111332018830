def energy_histogram(*a):
    pass


def page(*a):
    return ""
