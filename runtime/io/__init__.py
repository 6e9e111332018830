"""Sources, sinks and the checkpoint format."""
