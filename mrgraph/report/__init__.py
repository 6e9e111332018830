"""Presents plans, runs and progress as text, pictures and HTML pages."""
