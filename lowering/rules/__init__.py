"""The lowering rules, which turn logical nodes into physical operators.

Each module defines the physical operators and the rules for one family of nodes. `registry` maps
each node type to its rule. A rule takes the node, the planner and the operator of each input.
"""
