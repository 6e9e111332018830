"""The algorithms of windows, over rows that are sorted across the ranks by group and order."""
