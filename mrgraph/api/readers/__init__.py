"""The functions that build a collection from files, with one module for each format.

A module is imported when its function is first used, so a job loads only the formats that it reads.
Building a collection is not collective. It checks the arguments and paths, and infers a Table's
columns from the start of its first files. The files are listed again for each run.
"""
