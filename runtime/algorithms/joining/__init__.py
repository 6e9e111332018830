"""Joining: which rank each row goes to, and matching two inputs there within the budget."""
