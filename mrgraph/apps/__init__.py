"""Whole jobs, written on the public API."""
