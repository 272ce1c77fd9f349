"""Derivatives and batches. The engine transforms the graph; this package says which part, and by what."""
