"""The base classes of physical operators, and their scheduling into a plan of supersteps."""
