"""The tracer: runs converted Python on symbolic values and emits a graph."""
