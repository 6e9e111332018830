"""The table of groups behind every combine, and one accumulator for each aggregate."""
