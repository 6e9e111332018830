"""The runtime, which executes a physical plan on each rank and moves data between the ranks."""
