"""Branches, loops and exceptions under run-time tests, and the joins that end them."""
