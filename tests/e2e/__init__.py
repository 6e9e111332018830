"""Whole programs as users run them, and checks too slow to be unit tests."""
