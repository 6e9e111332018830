"""Tells whether a job is the one that began a resumable checkpoint, and if not, what has changed.

The descriptions are stored, so they depend on nothing that differs between two runs of one script:
no address, hash seed, line number, rank count or setting.
"""
