"""`generate`: its settings, its searches, and the graph that runs them."""
