"""Rules for reductions and statistics.

Importing a module registers what it defines.
"""

from branchwise.numpy_api.reducing import nan_reductions, quantiles, reductions, statistics, ufunc_methods

__all__ = ["nan_reductions", "quantiles", "reductions", "statistics", "ufunc_methods"]
