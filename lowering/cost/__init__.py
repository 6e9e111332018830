"""Size estimates, the cost model, and the choices that are made with it."""
