"""SciPy's functions whose work is compiled, restated in plain Python over the engine's ops.

A restatement takes the regular calls of its function. For the others it returns `NotImplemented`, and SciPy's
own source is traced. Nothing here imports SciPy.
"""

from branchwise.scipy_api import exponential, factors, logsumexp, slopes, solvers, spectra  # noqa: F401
from branchwise.scipy_api.registry import restatement_of

__all__ = ["restatement_of"]
