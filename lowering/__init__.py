"""Logical graph -> rewrites -> physical operators -> supersteps. Reads no file, calls no MPI."""
