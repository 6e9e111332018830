"""Accumulators, each of which holds the state of one aggregate for every group."""
