"""How graphs, models, datasets and histories look in a notebook, and graphs in Graphviz."""
