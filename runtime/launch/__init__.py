"""Finding the launcher, starting and ending ranks, and handling signals."""
