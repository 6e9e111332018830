"""Runs graphs: gathers facts, lowers, and hands the plan to the runtime."""
