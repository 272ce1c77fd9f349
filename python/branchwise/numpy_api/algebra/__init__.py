"""Rules for products and linear algebra.

Importing a module registers what it defines.
"""

from branchwise.numpy_api.algebra import eigen, einsum, linalg, norms, products

__all__ = ["eigen", "einsum", "linalg", "norms", "products"]
