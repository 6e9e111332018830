"""What operators do within one rank: combining, joining, sorting and grouping."""
