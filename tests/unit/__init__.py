"""Quick tests that need no launcher and never start MPI."""
