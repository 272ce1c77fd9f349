"""Write docs/reference/numpy.md from the table of implementations: `python tools/numpy_page.py`."""

import inspect
import pathlib
import textwrap

import numpy as np

from branchwise import numpy_api
from branchwise.numpy_api.arrays.grids import SUBSCRIPTS

PAGE = pathlib.Path(__file__).parent.parent / "docs" / "reference" / "numpy.md"
NUMPY_RELEASE = ".".join(np.__version__.split(".")[:2])
UFUNC_METHODS = ("reduce", "accumulate", "outer", "at")

INTRODUCTION = f"""\
# What NumPy can do in a graph

<!-- Written by tools/numpy_page.py, with NumPy {NUMPY_RELEASE}. -->

Everything here works inside `@bw.function`, with NumPy's dtypes, views and exception types. So do Python's
operators, and basic, boolean and integer-array indexing. Any other function or argument is a `TraceError`
that names it; run that step with `bw.callback`. [Differences](differences.md) lists the exceptions.
"""

NOTES = """\
## Other restrictions

- `partition` and `argpartition` are refused, since the order that they leave is NumPy's own: use
  `sort`, `argsort` or `bw.top_k`.
- `pad` has the modes `constant`, `edge`, `reflect`, `symmetric` and `wrap`.
- `quantile` and `percentile` have the methods `linear`, `lower`, `higher`, `nearest` and `midpoint`.
- `histogram` takes a count or the edges as `bins`, and `gradient` takes scalar spacings.
- `einsum` takes its subscripts as a string, and picks its own order of products. A diagonal that it
  returns is read-only. `optimize` is refused with mixed dtypes or a result of rank 0.
- `convolve` and `correlate` hold all their products in memory, unless an input has a fixed size up to 16.
- A number that decides a result's rank, or how many steps there are, must be known while tracing: an axis,
  the sections of `split`, the order of `diff`, the exponent of `matrix_power`, the number of variables of
  `cov`, and the number of coefficients of `polyval`.
"""


def listing(title, names):
    """Return a section that lists some names."""
    text = ", ".join(f"`{name}`" for name in names)
    return f"## {title}\n\n{textwrap.fill(text, 110)}\n"


def members(owner):
    """Return the supported names directly under a dotted name."""
    parts = (name.rpartition(".") for name in numpy_api.supported())
    return [name for prefix, _, name in parts if prefix == owner]


def refused_arguments(function):
    """Return the parameters of a NumPy function that must keep their defaults."""
    adapter = numpy_api.lookup(function)
    if isinstance(function, np.ufunc) or getattr(adapter, "theirs", None) is None:
        return []
    taken = adapter.ours.parameters
    if any(parameter.kind is inspect.Parameter.VAR_KEYWORD for parameter in taken.values()):
        return []
    return [
        name
        for name, parameter in adapter.theirs.parameters.items()
        if parameter.default is not parameter.empty and name not in (*taken, "out", "device", "like", "subok")
    ]


def refusals_table():
    """Return the section on arguments that are not supported."""
    rows = ["## Arguments that must keep their defaults", "", "| Function | Arguments |", "| --- | --- |"]
    for module, prefix in ((np, ""), (np.linalg, "linalg.")):
        for name in members(module.__name__):
            if arguments := refused_arguments(getattr(module, name)):
                rows.append(f"| `{prefix}{name}` | {', '.join(f'`{item}`' for item in arguments)} |")
    return "\n".join(rows) + "\n"


def render():
    """Return the text of the page."""
    ufuncs = [name for name in members("numpy") if isinstance(getattr(np, name), np.ufunc)]
    methods = {name: members(f"numpy.{name}") for name in ufuncs}
    sections = [
        INTRODUCTION,
        listing("Functions", [name for name in members("numpy") if name not in ufuncs]),
        listing("Subscripted objects", sorted(SUBSCRIPTS)),
        listing("`numpy.linalg`", members("numpy.linalg")),
        listing("Array methods and attributes", members("numpy.ndarray")),
        listing("Ufuncs", ufuncs),
        *(
            listing(f"Ufuncs with `.{method}`", [name for name in ufuncs if method in methods[name]])
            for method in UFUNC_METHODS
        ),
        refusals_table(),
        NOTES,
    ]
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(render())
