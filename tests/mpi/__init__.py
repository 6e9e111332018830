"""Tests of the engine on several ranks."""
