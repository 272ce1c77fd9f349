"""The compiled functions that are known to be numerical, and to change nothing but the arrays they are given.

To add one, name it under its module. `Leaf()` assumes the worst and is always right; its fields save time.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FunctionType, NoneType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from branchwise.core.arguments import Args, Kwargs
from branchwise.polyfills import fourier, labels
from branchwise.trace.compiled.results import Array, Result, several, vector

Restated: TypeAlias = tuple[Callable[..., object], Args]


class Leaf(NamedTuple):
    """What is known of a compiled function."""

    # The positions or keywords of the arrays that it may change. `None` is all, or those of a trusted trial.
    writes: tuple[int | str, ...] | None = None
    # Its result's type, or a function of the call's arguments that gives it. `None` leaves that to a trial.
    returns: Result | Callable[..., Result] | None = None
    # Whether the sizes of its results follow from sizes and integers, whatever the arrays hold.
    keeps_sizes: bool = False
    # Whether it checks its sizes, and no floats make it crash or hang. A trial then needs no child process.
    is_trusted: bool = False
    # Whether it works in place on matrices in Fortran order, and on copies of any others.
    prefers_fortran: bool = False
    # Gives the arguments to call it with, if it takes some that it will not use and that no graph can pass.
    prepare: Callable[[Args, Kwargs], Args] | None = None
    # Gives, for a call's arguments, a polyfill that saves the host call and the arguments of that, or `None`.
    restate: Callable[..., Restated | None] | None = None


ANY = Leaf()
SHAPED = Leaf(keeps_sizes=True)
READS = Leaf(writes=(), keeps_sizes=True, is_trusted=True)
F2PY = Leaf(keeps_sizes=True, is_trusted=True, prefers_fortran=True)


def fills(*positions: int | str) -> Leaf:
    """Describe a function that writes to these arguments, and returns nothing."""
    return Leaf(writes=positions, returns=NoneType)


def _without_sorting(args: Args, kwargs: Kwargs) -> Args:
    """LAPACK takes a function to order eigenvalues by, and calls it only if it is asked to sort."""
    sorts = kwargs.get("sort_t", 0)
    is_unused = len(args) <= 3 and type(sorts) is int and not sorts and len(args) > 1
    return (max, *args[1:]) if is_unused else args


def _transform(polyfill: Callable[..., object]) -> Leaf:
    """Describe a Fourier transform. Its last argument is a number of threads, and the polyfill has one."""

    def restate(*args: object) -> Restated | None:
        return (polyfill, args[:-1]) if type(args[-1]) is int and args[-1] == 1 else None

    return READS._replace(writes=None, restate=restate)


def _find_objects(*args: Any) -> Restated | None:
    return (labels.find_objects, args) if args[0].ndim and args[0].dtype.kind in "biu" else None


def _erosion(*args: object) -> Result:
    return several(int, object) if args[8] else int


def _cluster_means(observations: Any, _labels: object, _count: object) -> Result:
    return several(Array(observations.dtype, (-1,) * observations.ndim), vector(np.bool_))


def _descent(w: Any, *args: object, **kwargs: object) -> Result:
    return several(Array(w.dtype, (-1,), may_be=(0,)), float, float, int)


_INDICES, _FLOATS = vector(np.intp), vector(np.float64)

# By module, then by names. `*` stands for the module's other compiled functions.
LEAVES: dict[str, dict[str, Leaf]] = {
    "scipy.cluster._hierarchy": {"*": ANY},
    "scipy.cluster._optimal_leaf_ordering": {"*": ANY},
    "scipy.cluster._vq": {"*": SHAPED, "update_cluster_means": Leaf(writes=(), returns=_cluster_means)},
    **{
        f"scipy.fft.{module}": {
            "c2c": _transform(fourier.complex_to_complex),
            "r2c": _transform(fourier.real_to_complex),
            "c2r": _transform(fourier.complex_to_real),
            "*": READS._replace(writes=None),
        }
        for module in ("_pocketfft.pypocketfft", "_duccfft.pyduccfft")  # The second from SciPy 1.18 on.
    },
    "scipy.fftpack.convolve": {"convolve convolve_z": SHAPED},
    "scipy.interpolate._dierckx": {"*": ANY},
    "scipy.interpolate._dfitpack": {
        "bispeu bispev parder pardeu splder splev": Leaf(writes=(), keeps_sizes=True),
        "curfit percur": Leaf(returns=several(int, _FLOATS, float, int)),
        "dblint fpchec spalde splint sproot": ANY,
    },
    "scipy.interpolate._fitpack": {"*": ANY},
    "scipy.interpolate._ppoly": {"*": ANY},
    "scipy.interpolate._rbfinterp_pythran": {"*": SHAPED},
    "scipy.interpolate._rgi_cython": {"*": SHAPED},
    "scipy.linalg._batched_linalg": {"*": SHAPED},
    "scipy.linalg._cythonized_array_utils": {"bandwidth issymmetric ishermitian": READS, "*": SHAPED},
    "scipy.linalg._decomp_lu_cython": {"*": SHAPED},
    "scipy.linalg._decomp_update": {"*": SHAPED._replace(prefers_fortran=True)},
    "scipy.linalg._fblas": {"*": F2PY},
    "scipy.linalg._flapack": {
        "sgees dgees cgees zgees sgges dgges cgges zgges": F2PY._replace(prepare=_without_sorting),
        "*": F2PY,
    },
    "scipy.linalg._linalg_pythran": {"*": SHAPED},
    "scipy.linalg._matfuncs_expm": {"*": SHAPED},
    "scipy.linalg._matfuncs_sqrtm_triu": {"*": SHAPED},
    "scipy.linalg._solve_toeplitz": {"*": READS},
    "scipy.ndimage._nd_image": {
        "correlate": fills(2),
        "correlate1d min_or_max_filter min_or_max_filter1d rank_filter spline_filter1d uniform_filter1d "
        "watershed_ift zoom_shift": fills(3),
        "fourier_filter fourier_shift": fills(4),
        "geometric_transform": fills(5),
        "binary_erosion": Leaf(writes=(3,), returns=_erosion),
        "binary_erosion2": fills(0),
        "distance_transform_bf": fills(3, 4),
        "distance_transform_op": fills(1, 2),
        "euclidean_feature_transform": fills(2),
        "find_objects": Leaf(writes=(), returns=object, restate=_find_objects),
        "value_indices": Leaf(writes=(), returns=object),
    },
    "scipy.ndimage._ni_label": {"_label": Leaf(writes=(2,), returns=int)},
    "scipy.ndimage._rank_filter_1d": {"rank_filter": fills(3)},
    "scipy.optimize._lsap": {"*": READS},
    "scipy.optimize._pava_pybind": {"*": SHAPED},
    "scipy.signal._max_len_seq_inner": {"*": SHAPED},
    "scipy.signal._peak_finding_utils": {
        "_local_maxima_1d": Leaf(writes=(), returns=several(_INDICES, _INDICES, _INDICES)),
        "_peak_prominences": Leaf(writes=(), returns=several(_FLOATS, _INDICES, _INDICES)),
        "_peak_widths": Leaf(writes=(), returns=several(_FLOATS, _FLOATS, _FLOATS, _FLOATS)),
        "_select_by_peak_distance": Leaf(writes=(), returns=vector(np.bool_)),
    },
    "scipy.signal._sigtools": {
        "_convolve2d _linear_filter _medfilt2d": READS,
        "_correlateND": SHAPED._replace(writes=(2,), is_trusted=True),
        "*": SHAPED,
    },
    "scipy.signal._sosfilt": {"_sosfilt": fills(1, 2)},
    "scipy.signal._spline": {"*": SHAPED},
    "scipy.signal._upfirdn_apply": {"_apply": Leaf(writes=(2,), returns=object), "*": SHAPED},
    "scipy.spatial._distance_pybind": {"*": READS._replace(writes=None)},
    "scipy.spatial._distance_wrap": {"*": SHAPED},
    "scipy.spatial._hausdorff": {"*": SHAPED},
    "scipy.special._comb": {"*": ANY},
    "scipy.special._ellip_harm_2": {"_ellipsoid _ellipsoid_norm": ANY},
    "scipy.special._specfun": {"*": SHAPED},
    "scipy.spatial.transform._rotation_cy": {"*": SHAPED},
    "scipy.stats._ansari_swilk_statistics": {"*": SHAPED},
    "scipy.stats._qmc_cy": {"_cy_van_der_corput _cy_van_der_corput_scrambled": SHAPED},
    "scipy.stats._qmvnt_cy": {"*": SHAPED},
    "scipy.stats._stats": {"*": ANY, "_weightedrankedtau": Leaf(returns=np.float64)},
    "scipy.stats._stats_pythran": {"*": ANY},
    "skimage.feature._canny_cy": {"*": SHAPED},
    "skimage.feature._haar": {"haar_like_feature_wrapper": ANY},
    "skimage.feature._hessian_det_appx": {"*": SHAPED},
    "skimage.feature._hoghistogram": {"*": SHAPED},
    "skimage.feature._texture": {"*": SHAPED},
    "skimage.feature.corner_cy": {"*": ANY},
    "skimage.filters._multiotsu": {"*": SHAPED},
    "skimage.filters.rank.bilateral_cy": {"*": SHAPED},
    "skimage.filters.rank.generic_cy": {"*": SHAPED},
    "skimage.filters.rank.percentile_cy": {"*": SHAPED},
    "skimage.draw._draw": {"*": ANY},
    "skimage.measure._ccomp": {"*": SHAPED},
    "skimage.measure._moments_cy": {"*": SHAPED},
    "skimage.measure._pnpoly": {"*": SHAPED},
    "skimage.morphology._convex_hull": {"*": ANY},
    "skimage.morphology._extrema_cy": {"*": SHAPED},
    "skimage.morphology._flood_fill_cy": {"*": SHAPED},
    "skimage.morphology._grayreconstruct": {"reconstruction_loop": Leaf(returns=NoneType)},
    "skimage.morphology._max_tree": {"*": ANY},
    "skimage.morphology._skeletonize_lee_cy": {"*": SHAPED},
    "skimage.morphology._skeletonize_various_cy": {"*": SHAPED},
    "skimage.restoration._denoise_cy": {"*": SHAPED},
    "skimage.restoration._inpaint": {"*": Leaf(returns=int)},
    "skimage.restoration._nl_means_denoising": {"*": SHAPED},
    "skimage.restoration._rolling_ball_cy": {"*": SHAPED},
    "skimage.segmentation._felzenszwalb_cy": {"*": SHAPED},
    "skimage.segmentation._slic": {"*": SHAPED},
    "skimage.segmentation._watershed_cy": {"watershed_raveled": Leaf(returns=NoneType)},
    "skimage.transform._hough_transform": {"_hough_circle _hough_line": ANY},
    "skimage.transform._radon_transform": {"*": SHAPED},
    "skimage.transform._warps_cy": {"*": SHAPED},
    "skimage.util._remap": {"*": SHAPED},
    "sklearn._isotonic": {"*": ANY},
    "sklearn.cluster._k_means_common": {
        "_inertia_dense": Leaf(writes=(), returns=float),
        "_is_same_clustering": Leaf(writes=(), returns=bool),
    },
    "sklearn.cluster._k_means_elkan": {"elkan_iter_chunked_dense init_bounds_dense": Leaf(returns=NoneType)},
    "sklearn.cluster._k_means_lloyd": {"lloyd_iter_chunked_dense": Leaf(returns=NoneType)},
    "sklearn.linear_model._cd_fast": {
        "enet_coordinate_descent enet_coordinate_descent_gram": Leaf(returns=_descent),
    },
    "sklearn.manifold._utils": {"*": SHAPED},
    "sklearn.metrics._pairwise_fast": {"*": Leaf(returns=NoneType)},
    "sklearn.metrics.cluster._expected_mutual_info_fast": {"*": Leaf(writes=(), returns=float)},
    "sklearn.utils._isfinite": {"*": READS},
    "sklearn.utils.arrayfuncs": {"*": SHAPED},
    "statsmodels.nonparametric._smoothers_lowess": {"*": ANY},
    "statsmodels.nonparametric.linbin": {"*": SHAPED},
    "statsmodels.robust._qn": {"*": SHAPED},
    "statsmodels.tsa._innovations": {"*": SHAPED},
    "statsmodels.tsa.innovations._arma_innovations": {"*": SHAPED},
}


class Entry(NamedTuple):
    function: Callable[..., object]  # So that its id stays its own.
    name: str
    leaf: Leaf


_entries: dict[int, Entry] = {}
_indexed: dict[str, int] = {}  # How many members each module had then, as it may have been half imported.


def find(function: object) -> Entry | None:
    """Return a function's entry. No module is imported for it."""
    if id(function) not in _entries:
        for module in LEAVES.keys() & sys.modules.keys():
            members = getattr(sys.modules[module], "__dict__", {})
            if _indexed.get(module) != len(members):
                _indexed[module] = len(members)
                _index(module, dict(members))
    return _entries.get(id(function))


def _index(module: str, members: dict[str, Any]) -> None:
    by_name = {name: leaf for names, leaf in LEAVES[module].items() for name in names.split()}
    for name, member in members.items():
        leaf = by_name.get(name) or (by_name.get("*") if _is_compiled_in(module, name, member) else None)
        if leaf is not None:
            _entries[id(member)] = Entry(member, f"{module}.{name}", leaf)


def _is_compiled_in(module: str, name: str, member: object) -> bool:
    """Whether a member is a compiled function of the module's own, and not one that it imports."""
    if name.startswith("__") or not callable(member) or isinstance(member, (type, FunctionType, np.ufunc)):
        return False
    home = getattr(member, "__module__", None)
    return home is None or home.rpartition(".")[2] == module.rpartition(".")[2]
