"""One rank's share of a run."""
