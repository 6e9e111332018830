def trim() -> None:
    """Gives the free pages of the C heap back to the system."""
