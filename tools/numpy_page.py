"""Write docs/reference/numpy.md from the tracer's tables: `python tools/numpy_page.py`."""

import inspect
import pathlib

import numpy as np

from branchwise import numpy_api
from branchwise.core.registry import handler_of
from branchwise.core.tensor import METHODS, PROPERTIES
from branchwise.polyfills import polyfill_of
from branchwise.trace.interpreter.numpy_calls import source_of
from branchwise.trace.objects.array_attributes import FACTS
from branchwise.trace.state import purity

PAGE = pathlib.Path(__file__).parent.parent / "docs" / "reference" / "numpy.md"
NUMPY_RELEASE = ".".join(np.__version__.split(".")[:2])
MODULES = {
    "": np,
    "emath.": np.emath,
    "fft.": np.fft,
    "lib.stride_tricks.": np.lib.stride_tricks,
    "linalg.": np.linalg,
    "polynomial.": np.polynomial,
}
# These describe dtypes or settings, and take no array.
NOT_ON_ARRAYS = """
    character complexfloating dtype errstate finfo flatiter flexible floating generic get_include
    get_printoptions getbufsize geterr geterrcall iinfo inexact info integer number promote_types seterr
    show_config show_runtime signedinteger test ufunc unsignedinteger linalg.LinAlgError
    polynomial.set_default_printstyle
"""
# What has no way to be traced, by what happens instead. Any other such name goes in the last row.
GROUPS = {
    "Text and files: [host calls](../guide/effects.md), whose results have no type": """
        array2string array_repr array_str base_repr binary_repr format_float_positional
        format_float_scientific fromfile fromregex genfromtxt load loadtxt memmap save savetxt savez
        savez_compressed ndarray.tobytes ndarray.tofile
    """,
    "Dates, strings, objects and extended precision, which are no [dtypes](dtypes.md) of a graph": """
        busday_count busday_offset busdaycalendar bytes_ clongdouble complex256 datetime64 datetime_as_string
        datetime_data float128 frompyfunc fromstring is_busday isnat longdouble object_ str_ timedelta64 void
    """,
    "Subclasses of `ndarray`": "asmatrix bmat matrix recarray record",
    "Settings: change them around the call": "printoptions set_printoptions setbufsize seterrcall",
    "Others": "",
}

INTRODUCTION = f"""\
# What NumPy cannot do in a graph

<!-- Written by tools/numpy_page.py, with NumPy {NUMPY_RELEASE}. -->

Inside `@bw.function`, NumPy works with its own dtypes, views and exception types: its functions, ufuncs and
their methods, operators, indexing, the attributes of arrays, `np.linalg`, `np.fft`, `np.emath`,
`np.polynomial` and `np.lib.stride_tricks`. So does all of `math`. This page lists what is missing. A use of
that on run-time values is a `TraceError` that names it; run the step with `bw.callback`.
[Differences](differences.md) lists where results may differ.
"""

NOTES = """\
## Arguments and uses

- A number that decides a result's rank must be known while tracing: an axis, the sizes that `squeeze`
  removes, the number of variables of `cov` and `histogramdd`.
- `partition`, `argpartition` and `shares_memory` are host calls, as are `base` and `flags.owndata` of an
  argument. To stay in the engine, use `sort`, `argsort`, `bw.top_k` and `may_share_memory`.
- Masked arrays that the function makes with `np.ma` work by host calls, whose results have no type.
- `nditer` has no buffers, casts, new outputs or external loop, and goes in C or Fortran order.
- `linalg.qr` has no mode `raw`, `arange` makes no bools, and `r_` no matrix.
- `einsum` picks its own order of products. It refuses `optimize` for three or more operands of mixed integer
  dtypes, and for a result of rank 0 unless the operands have fixed sizes of at most 2²⁰.
- Some functions refuse an `out` whose dtype is not the result's. Ufuncs, reductions, `take` and `concatenate`
  take any.

## Memory

- `flags` and `strides` of an argument are read on each call. Those of a new array are NumPy's, or are refused
  where NumPy would not lay it out in C order, as for `x.T * 2`. An installed library is told the order that
  the graph has.
- `base` and `flags.owndata` are known for arguments, and for what operators, ufuncs, `copy`, `zeros` and
  their like make.
- `as_strided` must stay within its array, or for an argument within what was passed. It and `view` must be
  aligned. A `view` of a float's bits has no gradient.
- Setting `shape`, `dtype` or `flags.writeable` is refused under a run-time test that the array is older than,
  and on an array that a branch or loop may have given another name. On an argument it is a host call.
- `ndarray.resize` to another size needs `refcheck=False`.
"""


def public_callables():
    """Yield the name and the object of each public function and class."""
    for prefix, module in MODULES.items():
        for name in sorted(getattr(module, "__all__", None) or vars(module)):
            if not name.startswith("_") and callable(function := getattr(module, name)):
                yield prefix + name, function


def has_python(function):
    """Whether a call can be traced from NumPy's source or from a polyfill."""
    return bool(
        source_of(function) or polyfill_of(purity.name_of(function)) or purity.is_numpy_source(function)
    )


def is_traced(function):
    """Whether a call on run-time values becomes ops."""
    if isinstance(function, np.ufunc):
        return any(set(types) <= set("?BilfdFD->") for types in function.types)
    return bool(numpy_api.lookup(function) or handler_of(function)) or has_python(function)


def missing():
    """Return the names that cannot be traced."""
    names = [name for name, function in public_callables() if not is_traced(function)]
    attributes = (name for name in dir(np.ndarray) if not name.startswith("_"))
    names += [f"ndarray.{name}" for name in attributes if name not in (*METHODS, *PROPERTIES, *FACTS)]
    return [name for name in names if name not in NOT_ON_ARRAYS.split()]


def refused_arguments(function):
    """Return the parameters of a NumPy function that must keep their defaults."""
    adapter = numpy_api.lookup(function)
    if isinstance(function, np.ufunc) or getattr(adapter, "theirs", None) is None or has_python(function):
        return []
    taken = adapter.ours.parameters
    if any(parameter.kind is inspect.Parameter.VAR_KEYWORD for parameter in taken.values()):
        return []
    return [
        name
        for name, parameter in adapter.theirs.parameters.items()
        if parameter.default is not parameter.empty and name not in (*taken, "out", "device", "like", "subok")
    ]


def missing_table():
    """Return the section on what cannot be traced."""
    groups = {title: [] for title in GROUPS}
    for name in missing():
        groups[next((title for title in GROUPS if name in GROUPS[title].split()), "Others")].append(name)
    for name, function in public_callables():
        groups["Others"] += [f"{name}({argument}=)" for argument in refused_arguments(function)]
    rows = ["## Functions and attributes", "", "| Kind | Names |", "| --- | --- |"]
    rows += [
        f"| {title} | {', '.join(f'`{name}`' for name in names)} |"
        for title, names in groups.items()
        if names
    ]
    return "\n".join(rows) + "\n"


def render():
    """Return the text of the page."""
    return "\n".join([INTRODUCTION, missing_table(), NOTES])


if __name__ == "__main__":
    PAGE.write_text(render())
