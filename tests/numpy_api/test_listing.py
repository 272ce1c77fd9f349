"""The surface that we promise is registered, and the page that lists it is current."""

import pathlib
import pkgutil
import runpy

import numpy as np
import pytest

from branchwise import numpy_api

ROOT = pathlib.Path(__file__).parents[2]

# The real-valued functions of the Array API standard (2025), but those that only describe dtypes.
ARRAY_API = """
    abs acos acosh add all any arange argmax argmin argsort asarray asin asinh astype atan atan2 atanh
    bitwise_and bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor broadcast_arrays
    broadcast_shapes broadcast_to can_cast ceil clip concat conj copysign cos cosh count_nonzero
    cumulative_prod cumulative_sum diff divide empty empty_like equal exp expand_dims expm1 eye flip floor
    floor_divide from_dlpack full full_like greater greater_equal hypot imag isfinite isin isinf isnan less
    less_equal linspace log log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor matmul
    matrix_transpose max maximum mean meshgrid min minimum moveaxis multiply negative nextafter nonzero
    not_equal ones ones_like permute_dims positive pow prod real reciprocal remainder repeat reshape
    result_type roll round searchsorted sign signbit sin sinh sort sqrt square squeeze stack std subtract sum
    take take_along_axis tan tanh tensordot tile tril triu trunc unique_all unique_counts unique_inverse
    unique_values unstack var vecdot where zeros zeros_like
"""
BEYOND = """
    append array array_equal allclose isclose bincount cov corrcoef cross cumprod delete diag diagonal dot
    einsum exp2 cbrt flatnonzero fmax fmin fmod histogram hstack vstack column_stack identity inner interp
    kron median nan_to_num nanmax nanmin nanmean nansum ndarray outer pad percentile quantile polyval ptp
    ravel split swapaxes trace unique average atleast_1d atleast_2d argwhere
    add.reduce add.accumulate add.outer add.at
    linalg.norm linalg.solve linalg.inv linalg.det linalg.slogdet linalg.cholesky linalg.qr linalg.eigh
    linalg.svd linalg.lstsq linalg.matrix_power
"""
NEW_IN_NUMPY_2_1 = {"cumulative_prod", "cumulative_sum", "unstack"}


def test_the_promised_functions_are_registered():
    promised = set((ARRAY_API + BEYOND).split()) - {
        name for name in NEW_IN_NUMPY_2_1 if not hasattr(np, name)
    }
    supported = set(numpy_api.supported())
    assert sorted(name for name in promised if f"numpy.{name}" not in supported) == []
    assert numpy_api.subscript(np.mgrid) is not None


def test_promised_functions_have_their_methods():
    supported = set(numpy_api.supported())
    methods = [name for name in (ARRAY_API + BEYOND).split() if hasattr(np.ndarray, name) and name != "ptp"]
    assert [name for name in methods if f"numpy.ndarray.{name}" not in supported] == []


def test_every_module_of_rules_is_imported_by_its_family():
    """Importing a module registers its rules, so one that is left out would silently have no effect."""
    families = [module.name for module in pkgutil.iter_modules(numpy_api.__path__) if module.name != "common"]
    assert families
    assert set(families) <= set(numpy_api.__all__), "import it in numpy_api/__init__.py"
    for name in families:
        family = vars(numpy_api)[name]
        modules = sorted(module.name for module in pkgutil.iter_modules(family.__path__))
        advice = f"import it in numpy_api/{name}/__init__.py, and add it to `__all__` there"
        assert modules == sorted(family.__all__), advice
        assert set(modules) <= set(vars(family)), advice


def test_the_page_is_current():
    script = runpy.run_path(str(ROOT / "tools" / "numpy_page.py"))
    page = script["PAGE"].read_text()
    if f"with NumPy {script['NUMPY_RELEASE']}." not in page:
        pytest.skip("names and signatures differ between releases of NumPy")
    assert page == script["render"](), "run `python tools/numpy_page.py`"
