"""Controls when the C allocator returns memory to the system; does nothing without glibc."""

def tune() -> None:
    """Makes `malloc` keep freed batch memory for reuse, in the whole process and for good."""

def trim() -> None:
    """Returns the free pages of the C heap to the operating system."""
