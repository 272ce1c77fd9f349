"""Reverse-mode gradients. The engine differentiates the graph; this package says of what, and by what."""
