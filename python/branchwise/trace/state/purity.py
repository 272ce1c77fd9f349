"""Sorts the callees that are not traced into those that may be evaluated while tracing, and the rest."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from branchwise.core import structures
from branchwise.core.arguments import Args
from branchwise.core.structures import ATOMS
from branchwise.core.symbolic import Symbolic
from branchwise.trace.state import pure_functions

# Libraries whose objects stand for something outside the program: a file, a lock, a logger, a figure.
_HOST_PACKAGES = frozenset(
    "_csv _io _queue _socket _thread _warnings asyncio atexit bz2 concurrent csv faulthandler filelock gc "
    "gzip h5py http io IPython logging loguru lzma matplotlib mlflow mmap multiprocessing psutil queue rich "
    "sched secrets selectors shelve signal smtplib socket sqlite3 structlog subprocess tarfile tempfile "
    "tensorboardX threading threadpoolctl time tqdm traceback tracemalloc urllib uuid wandb warnings "
    "_py_warnings zipfile".split()
)
# The Python source of these is not converted either. Each call into them is judged by itself.
_OPAQUE_PACKAGES = _HOST_PACKAGES | frozenset(
    "abc ast base64 codecs configparser datetime decimal enum fnmatch fractions genericpath glob importlib "
    "inspect json numbers numpy os pathlib pickle platform posixpath pprint re shlex shutil statistics "
    "string struct sysconfig textwrap typing weakref".split()
)
# These are converted, though some of their functions and classes are listed as pure.
_NUMERICAL_PACKAGES = frozenset({"scipy"})
# The parts of those that use files or keep settings, by the start of their dotted names.
_OPAQUE_PARTS = (
    "scipy.io.",
    "scipy.datasets.",
    "scipy._lib._uarray.",
    "scipy.fft._backend.",
    "scipy.fft._pocketfft.helper.get_workers",
    "scipy.fft._pocketfft.helper.set_workers",
    "scipy.fft._duccfft.helper.get_workers",
    "scipy.fft._duccfft.helper.set_workers",
)
# The parts of NumPy that are plain Python over its other functions. A rule comes before the source.
_NUMPY_MODULES = (
    *(
        f"numpy._core.{name}"
        for name in "_asarray _methods fromnumeric function_base numeric numerictypes shape_base".split()
    ),
    *(
        f"numpy.lib._{name}_impl"
        for name in "arraypad arraysetops function_base histograms index_tricks nanfunctions polynomial "
        "scimath shape_base twodim_base type_check ufunclike".split()
    ),
    "numpy.fft._",
    "numpy.linalg._linalg",
    "numpy.polynomial.",
)
_NUMPY_CLASSES = (np.poly1d, np.vectorize)
_SHOWING = ("__format__", "__repr__", "__str__")
_CODE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.CodeType, type(np.sum))

_UNBOUND = (types.FunctionType, types.MethodDescriptorType, types.WrapperDescriptorType)
_VALUES = frozenset(
    "builtins collections datetime decimal enum fractions functools numpy pathlib re typing".split()
)


def package_of(thing: object) -> str:
    """Return the top-level package of a function, class or method, or of an object's class."""
    if isinstance(thing, types.FunctionType):
        return str(thing.__globals__.get("__name__")).partition(".")[0]
    module = getattr(thing, "__module__", None)
    if module == "numpy" and isinstance(thing, type) and vars(np).get(thing.__name__) is not thing:
        # An array-API shim that passes for NumPy's class.
        return next(
            (package_of(each) for each in vars(thing).values() if type(each) is types.FunctionType), module
        )
    if not isinstance(module, str):
        source = getattr(thing, "__objclass__", None) or getattr(thing, "__self__", thing)
        module = (source if isinstance(source, type) else type(source)).__module__
    return module.partition(".")[0]


def is_opaque(thing: object) -> bool:
    """Whether a function or class belongs to a library, or to a part of one, that is never converted."""
    package = package_of(thing)
    if package == "numpy":
        return not is_numpy_source(thing)
    if package in _OPAQUE_PACKAGES:
        # Bound arguments hold traced values, and their methods only move those about.
        return not str(getattr(thing, "__qualname__", "")).startswith("BoundArguments")
    if package not in _NUMERICAL_PACKAGES:
        return False
    if isinstance(thing, types.FunctionType):
        return f"{thing.__globals__['__name__']}.{thing.__name__}".startswith(_OPAQUE_PARTS)
    module = str(getattr(thing, "__module__", ""))
    is_compiled = not str(getattr(sys.modules.get(module), "__file__", "")).endswith(".py")
    return is_compiled or f"{module}.".startswith(_OPAQUE_PARTS)


def may_evaluate(function: object, args: Args, kwargs: Mapping[str, object]) -> bool:
    """Whether code that would be converted is listed as pure, so that it may run as it is on known values."""
    if package_of(function) == "numpy":
        if not is_numpy_source(getattr(function, "__wrapped__", function)) or not _listing_of(function):
            return False
        return not any(map(is_converted, (*args, *kwargs.values())))  # That could return a traced value.
    if package_of(function) not in _NUMERICAL_PACKAGES:
        return False
    if isinstance(function, types.FunctionType) and not _listing_of(function):
        return False  # A method that comes unbound, or a private helper.
    if isinstance(function, types.MethodType) and function.__name__.startswith("_"):
        return False
    owner = getattr(function, "__self__", function)
    kind = owner if isinstance(owner, type) else type(owner)
    return (kind is types.FunctionType or _makes_values(kind)) and is_pure(function, args, kwargs)


def _makes_values(kind: type) -> bool:
    """Whether a numerical library's class is listed, or its base is. A built-in base says nothing."""
    return any(_listing_of(base) and package_of(base) in _NUMERICAL_PACKAGES for base in kind.__mro__)


def is_solver(function: types.FunctionType, names: frozenset[str]) -> bool:
    """Whether this is one of these functions of `scipy.optimize`."""
    name = function.__name__
    return name in names and getattr(sys.modules.get("scipy.optimize"), name, 0) is function


def is_unlisted_instance(value: object) -> bool:
    """Whether this is an object of a numerical library, of a class that is not known to make values."""
    kind = type(value)
    return package_of(kind) in _NUMERICAL_PACKAGES and not _makes_values(kind)


def is_numpy_source(thing: object) -> bool:
    """Whether this is one of the functions or classes of NumPy's whose Python is converted."""
    if isinstance(thing, type):
        return thing in _NUMPY_CLASSES or thing.__module__.startswith("numpy.polynomial.")
    if not isinstance(thing, types.FunctionType) or thing.__name__ in _SHOWING or is_formatting(thing):
        return False
    return str(thing.__globals__.get("__name__")).startswith(_NUMPY_MODULES)


def is_host_resource(value: object) -> bool:
    """Whether a real object is a file, a lock or the like, whose state changes as it is used."""
    return type(value).__module__.partition(".")[0] in _HOST_PACKAGES and not isinstance(value, BaseException)


@functools.cache
def _homes() -> dict[str, list[tuple[str, bool]]]:
    """Map each listed name to the modules that have it, and to whether it is a formatting function there."""
    homes: dict[str, list[tuple[str, bool]]] = {}
    tables = (
        pure_functions.STANDARD,
        pure_functions.NUMERICAL,
        pure_functions.PROBES,
        pure_functions.CLASSES,
    )
    for table in (pure_functions.FORMATTING, *tables):
        for module, names in table.items():
            for name in names.split():
                homes.setdefault(name, []).append((module, table is pure_functions.FORMATTING))
    return homes


def _listing_of(thing: object) -> tuple[str, bool] | None:
    name = str(getattr(thing, "__name__", ""))
    name = "ref" if name == "ReferenceType" else name
    found = (home for home in _homes().get(name, ()) if getattr(sys.modules.get(home[0]), name, 0) is thing)
    return next(found, None)


def _listed_base(kind: type) -> type | None:
    return next((base for base in kind.__mro__ if _listing_of(base)), None)


def is_formatting(function: object) -> bool:
    listing = _listing_of(function)
    return listing is not None and listing[1]


def is_probe(function: Any) -> bool:
    """Whether a function looks at nothing of its first argument but the type."""
    listing = _listing_of(function)
    return listing is not None and function.__name__ in pure_functions.PROBES.get(listing[0], "").split()


def has_state(value: object) -> bool:
    """Whether an object may hold state that the tracer neither follows nor guards."""
    if isinstance(value, types.UnionType):  # From Python 3.14 its class is one of `typing`'s.
        return False
    kind = type(value)
    if kind in ATOMS or kind is object or isinstance(value, (Symbolic, *_CODE)):
        return False
    if is_host_resource(value):
        return True
    if is_converted_class(kind):
        return False
    return not _is_interpreters(kind) and _listed_base(kind) is None


def _is_interpreters(kind: type) -> bool:
    """Whether this is one of Python's iterators, views and descriptors, which only lead to other objects."""
    if kind.__module__ == "builtins":  # An extension that names no module gets this one.
        return not kind.__flags__ & structures.HEAP_TYPE
    return kind.__module__ in ("collections", "_collections", "functools", "itertools")


def _is_pure_class(kind: type) -> bool:
    if _is_interpreters(kind) or _listing_of(kind):
        return True
    package = package_of(kind)
    is_plain_library = package in _OPAQUE_PACKAGES | _NUMERICAL_PACKAGES and package not in _HOST_PACKAGES
    return is_plain_library and kind is not np.memmap and _listed_base(kind) is not None


def is_pure(function: object, args: Args, kwargs: Mapping[str, object]) -> bool:
    """Whether a call has no effect and a lasting answer, provided that its arguments have no hidden state."""
    if any(kwargs.get(name) for name in pure_functions.IMPURE_KEYWORDS if type(kwargs.get(name)) in ATOMS):
        return False
    if package_of(kwargs.get("method")) == "scipy":  # Such as `PermutationMethod`, which draws.
        return False
    if isinstance(function, np.ufunc):
        return not function.__name__.endswith("(vectorized)")  # `frompyfunc` calls Python.
    if isinstance(function, type):
        return _is_pure_class(function)
    if _listing_of(function):
        return True
    if not isinstance(function, (*structures.BOUND_METHODS, *_UNBOUND, types.MethodWrapperType)):
        return _is_pure_method(type(function), "__call__")
    name = function.__name__
    owner = getattr(function, "__self__", None)
    if owner is None or isinstance(owner, types.ModuleType):
        if "." not in function.__qualname__:
            return False
        owner = args[0] if args and _is_method_of(function, args[0]) else _defining_class(function)
    if isinstance(owner, type) and not hasattr(type(owner), name):
        return _is_pure_method(owner, name)
    return _is_pure_method(type(owner), name)


def _is_method_of(function: Any, receiver: object) -> bool:
    kind = receiver if isinstance(receiver, type) else type(receiver)
    holder = function.__qualname__.rpartition(".")[0]
    return any(base.__qualname__ == holder for base in (*kind.__mro__, *type(kind).__mro__))


def _defining_class(function: Any) -> object:
    module = sys.modules.get(getattr(function, "__module__", None) or "builtins")
    return getattr(module, function.__qualname__.partition(".")[0], None)


def _is_pure_method(kind: type, name: str) -> bool:
    if name in pure_functions.IMPURE_METHODS:
        return False
    base = _listed_base(kind)
    if base is not None and base.__name__ == "PurePath":
        return hasattr(base, name)  # A `Path` adds the ones that touch files.
    # A subclass may come from anywhere. What counts is whose method this is.
    definers = (each for each in kind.__mro__ if name in vars(each))
    definer = next((each for each in definers if not _is_users_class(each)), kind)
    is_inherited = base is not None and package_of(definer) == package_of(base) != "builtins"
    return is_inherited or _is_pure_class(definer)


def _is_users_class(kind: type) -> bool:
    return is_converted_class(kind) and package_of(kind) not in _NUMERICAL_PACKAGES


def is_converted_class(kind: type) -> bool:
    return structures.is_python_class(kind) and not is_opaque(kind)


def is_value(thing: object) -> bool:
    """Whether a library's object has no attribute that a program would read and change."""
    return package_of(type(thing)) in _VALUES


def has_source(function: object) -> bool:
    return isinstance(function, types.FunctionType) and function.__code__.co_filename != "<string>"


def name_of(function: object) -> str:
    if isinstance(function, types.BuiltinMethodType) and isinstance(function.__self__, np.ufunc):
        return f"{name_of(function.__self__)}.{function.__name__}"
    name = (
        getattr(function, "__qualname__", None)
        or getattr(function, "__name__", None)
        or type(function).__name__
    )
    package = getattr(function, "__module__", None) or "builtins"
    if package == "math.integer":  # Where Python 3.15 has moved some of `math`.
        package = "math"
    if isinstance(function, np.ufunc):
        homes = (
            home
            for home in ("numpy", "scipy.special")
            if vars(sys.modules.get(home, np)).get(name) is function
        )
        package = next(homes, "builtins" if package == "numpy" else package)
    public = ".".join(part for part in package.split(".") if not part.startswith("_")) or package.lstrip("_")
    return name if public == "builtins" else f"{public}.{name}"


def is_converted(function: object) -> bool:
    function = getattr(function, "__func__", function)
    return type(function) is types.FunctionType and not is_opaque(function)
