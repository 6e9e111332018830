"""A rank's memory budget, spilling to disk, and measurements of the process's memory."""
