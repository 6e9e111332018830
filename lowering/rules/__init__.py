"""One module a verb: its physical operators, and the rule that lowers its nodes to them."""
