"""Runs a plan on one rank: the superstep loop, the flow of batches, failures and measurements."""
