"""Size estimates, the cost model, and the planning decisions that are based on them."""
