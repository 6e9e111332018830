"""Runs graphs: collects source statistics, lowers a graph to a plan, and has it executed."""
