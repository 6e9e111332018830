"""The algorithms that operators run within one rank, such as aggregation, joins and sorting."""
