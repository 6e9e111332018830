"""The functions that build a collection from files, with one module for each format.

A module is imported when its function is first used, so a job loads only the formats that it reads.
Building a collection is not collective: it checks the arguments and paths, and a Table's columns
are taken from the head of its first files. The files are listed anew for each run.
"""
