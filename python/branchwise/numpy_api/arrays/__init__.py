"""Rules that make, index, rearrange and sort arrays.

Importing a module registers what it defines.
"""

from branchwise.numpy_api.arrays import (
    attributes,
    creation,
    diagonals,
    grids,
    indexing,
    joining,
    padding,
    rearranging,
    sets,
    shapes,
    sorting,
)

__all__ = [
    "attributes",
    "creation",
    "diagonals",
    "grids",
    "indexing",
    "joining",
    "padding",
    "rearranging",
    "sets",
    "shapes",
    "sorting",
]
