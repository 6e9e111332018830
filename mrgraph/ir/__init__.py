"""The logical graph: nodes and expressions that say what a job computes, but not how."""
