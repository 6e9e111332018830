"""The logical graph: what a job means, apart from how it runs."""
