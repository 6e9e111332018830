"""Complete applications that are built on the public API."""
