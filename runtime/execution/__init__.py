"""The loop over supersteps, the flow of batches between operators, and their measures."""
