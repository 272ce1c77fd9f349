"""Structured arrays, which are packed: a field is a view of their bytes.

Views, copies and indexing take them as they take any array. These modules put rules before those of the
functions that need more, and the rest are refused.
"""

from branchwise.numpy_api.structured import fields, functions

__all__ = ["fields", "functions"]
