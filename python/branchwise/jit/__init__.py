"""The decorator, its graphs, and the values that cross into them."""
