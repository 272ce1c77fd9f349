"""Rules for products and linear algebra.

Importing a module registers what it defines.
"""

from branchwise.numpy_api.algebra import einsum, linalg, norms, products

__all__ = ["einsum", "linalg", "norms", "products"]
