"""Rules that make, index, rearrange and sort arrays.

Importing a module registers what it defines.
"""

from branchwise.numpy_api.arrays import (
    attributes,
    bits,
    creation,
    diagonals,
    grids,
    indexing,
    joining,
    memory,
    padding,
    putting,
    rearranging,
    sets,
    shapes,
    sorting,
)

__all__ = [
    "attributes",
    "bits",
    "creation",
    "diagonals",
    "grids",
    "indexing",
    "joining",
    "memory",
    "padding",
    "putting",
    "rearranging",
    "sets",
    "shapes",
    "sorting",
]
