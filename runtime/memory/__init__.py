"""A rank's memory budget, spilling to disk, and measuring the process."""
