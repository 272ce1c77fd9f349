"""The methods of `np.random.Generator` and `np.random.RandomState`, restated over the engine's draws."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from branchwise._engine import Value
from branchwise.base.dtypes import BOOL, DTYPE_CODES, FLOAT64, INT64, DType
from branchwise.core import numbers, operands
from branchwise.core.tensor import Tensor
from branchwise.numpy_api.arrays import memory
from branchwise.numpy_api.common import convert
from branchwise.numpy_api.common.parameters import Size
from branchwise.trace.draws import arguments
from branchwise.trace.draws.arguments import Shape, every
from branchwise.trace.draws.source import Family, Picking, Source, UnusualError
from branchwise.trace.flow import branches

Rule: TypeAlias = Callable[..., object]
Test: TypeAlias = Callable[[Tensor], object]

_MOST_POISSON_MEAN = float(2**63) - math.sqrt(2**63) * 10
_BOUNDED = {1: "bounded_uint8", 2: "bounded_uint16", 4: "bounded_uint64", 8: "bounded_uint64"}


def _result(value: Value, shape: Shape | None) -> object:
    """Wrap a draw: without a size, it is a Python number."""
    if shape is not None:
        return Tensor.array(value, c_ordered=True)
    return numbers.number(convert.cast(Tensor(value), FLOAT64).value if value.dtype.kind == "f" else value)


def _common_shape(source: Source, parameters: Sequence[Tensor], size: Shape | None) -> Shape | None:
    """Return the shape of a draw with these parameters, which may not fit it."""
    rank = max((parameter.ndim for parameter in parameters), default=0)
    if size is not None and len(size) < rank:
        raise UnusualError
    if size is not None or not rank:
        return size
    sizes: list[Size] = [1] * rank
    for parameter in parameters:
        for axis, own in enumerate(parameter.shape, rank - parameter.ndim):
            if (sizes[axis] == 1) is True:
                sizes[axis] = own
            elif convert.same_size(sizes[axis], own) is not True:
                choices = convert.size_values((own, sizes[axis]))
                is_one = numbers.value_of(source.trace, sizes[axis] == 1)
                sizes[axis] = convert.size_of(source.trace.emit("where", (is_one, *choices)))
    return tuple(sizes)


def _fit(parameters: Sequence[Tensor], shape: Shape | None) -> object:
    tests = []
    for parameter in parameters:
        for own, wanted in zip(reversed(parameter.shape), reversed(shape or ()), strict=False):
            is_same = convert.same_size(own, wanted)
            tests.append(is_same is True or is_same | (own == 1))
    return every(*tests)


def _sample(
    source: Source, parameters: Sequence[Tensor], size: object, is_valid: Callable[[], object]
) -> object:
    """Draw from the distribution that has the method's name."""
    given = arguments.shape(size)
    shape = _common_shape(source, parameters, given)
    source.require(_fit(parameters, shape), *parameters, given)
    source.require(is_valid(), *parameters, given)
    return _result(source.draw(source.method, [each.value for each in parameters], shape or ()), shape)


def _anything(x: Tensor) -> object:
    return True


def _not_negative(x: Tensor) -> object:
    return ~np.signbit(x) | np.isnan(x)


def _positive(x: Tensor) -> object:
    return ~(x <= 0)


def _family(**parameters: Test | tuple[Test, float]) -> Rule:
    """Make the rule for a distribution of float parameters. Each has a test, and perhaps a default."""
    tests = [each[0] if isinstance(each, tuple) else each for each in parameters.values()]

    def rule(source: Source, /, *args: object) -> object:
        values = [arguments.tensor(arg, FLOAT64) for arg in args[:-1]]
        return _sample(
            source, values, args[-1], lambda: every(*(test(x) for test, x in zip(tests, values, strict=True)))
        )

    defaults = {
        name: each[1] if isinstance(each, tuple) else inspect.Parameter.empty
        for name, each in parameters.items()
    }
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    named = [inspect.Parameter(name, kind, default=each) for name, each in {**defaults, "size": None}.items()]
    first = inspect.Parameter("source", inspect.Parameter.POSITIONAL_ONLY)
    rule.__signature__ = inspect.Signature([first, *named])  # type: ignore[attr-defined]
    return rule


def _dtype(dtype: Any, kinds: str) -> DType:
    try:
        found: DType = np.dtype(dtype)
    except TypeError:
        raise UnusualError from None
    if found not in DTYPE_CODES or found.kind not in kinds or not found.isnative:
        raise UnusualError
    return found


def _standard(name: str, source: Source, /, size: object = None, dtype: object = np.float64) -> object:
    suffix = {8: "", 4: "_f"}.get(_dtype(dtype, "f").itemsize)
    if suffix is None:
        raise UnusualError
    shape = arguments.shape(size)
    return _result(source.draw(name + suffix, (), shape or ()), shape)


def _legacy_standard(name: str, source: Source, /, size: object = None) -> object:
    return _standard(name, source, size)


def _standard_by_sizes(name: str, source: Source, /, *sizes: object) -> object:
    return _standard(name, source, sizes or None)


def _uniform(source: Source, /, low: object = 0.0, high: object = 1.0, size: object = None) -> object:
    ends = least, most = arguments.tensor(low, FLOAT64), arguments.tensor(high, FLOAT64)
    given = arguments.shape(size)
    shape = _common_shape(source, ends, given)
    source.require(_fit(ends, _common_shape(source, ends, None)), *ends, given)
    width = most - least
    source.require(every(np.isfinite(width)), *ends, given, kind=OverflowError)
    is_ordered = source.family is Family.LEGACY or _not_negative(width)
    source.require(every(is_ordered, _fit(ends, shape)), *ends, given)
    return _result(source.draw("uniform", (least.value, width.value), shape or ()), shape)


def _triangular(source: Source, /, left: object, mode: object, right: object, size: object = None) -> object:
    a, b, c = corners = [arguments.tensor(corner, FLOAT64) for corner in (left, mode, right)]
    return _sample(source, corners, size, lambda: every(~(a > b), ~(b > c), a != c))


def _binomial(source: Source, /, n: object, p: object, size: object = None) -> object:
    trials, chance = arguments.tensor(n, INT64), arguments.tensor(p, FLOAT64)
    return _sample(source, (trials, chance), size, lambda: every(trials >= 0, chance >= 0, chance <= 1))


def _is_empty(shape: Shape | None) -> Any:
    return shape is not None and convert.size_product(shape) == 0


def _draw_integers(
    source: Source, low: Value, span: Value, shape: Shape | None, dtype: DType = INT64
) -> Value:
    is_masked = source.trace.constant(source.family is Family.LEGACY)
    name = "bounded_bool" if dtype == BOOL else _BOUNDED[dtype.itemsize]
    return source.trace.cast(source.draw(name, (low, span, is_masked), shape or ()), dtype)


def _integers(
    source: Source,
    /,
    low: object,
    high: object = None,
    size: object = None,
    dtype: object = np.int64,
    endpoint: object = False,
) -> object:
    found, shape = _dtype(dtype, "biu"), arguments.shape(size)
    if type(endpoint) is not bool:
        raise UnusualError
    options = (shape, dtype) if source.family is Family.LEGACY else (shape, dtype, endpoint)
    if high is None:
        low, high = 0, low
    if any(type(end) in (list, tuple) or (type(end) is Tensor and end.ndim) for end in (low, high)):
        return _integers_between_arrays(source, low, high, found, endpoint, options)
    least, most = arguments.integer(low), arguments.integer(high)
    lowest, highest = (0, 1) if found == BOOL else (int(np.iinfo(found).min), int(np.iinfo(found).max))
    is_valid = every(
        least >= lowest if found != INT64 or type(least) is int else True,
        most <= highest + (not endpoint) if found != INT64 or type(most) is int else True,
        least <= most if endpoint else least < most,
    )
    source.require(is_valid if shape is None else is_valid | _is_empty(shape), least, most, *options)
    drawn = _draw_integers(
        source, arguments.wrapped(least), arguments.span(least, most, endpoint), shape, found
    )
    return _result(drawn, shape) if shape is not None or dtype is int or dtype is bool else Tensor(drawn)


def _integers_between_arrays(
    source: Source, low: object, high: object, dtype: DType, endpoint: bool, options: tuple[object, ...]
) -> object:
    if dtype != INT64 or options[0] is not None:
        raise UnusualError
    ends = least, most = arguments.tensor(low, INT64), arguments.tensor(high, INT64)
    shape = _common_shape(source, ends, None)
    source.require(_fit(ends, shape), *ends, *options)
    source.require(every(least <= most if endpoint else least < most), *ends, *options)
    return _result(_draw_integers(source, least.value, arguments.span(least, most, endpoint), shape), shape)


def _randint(
    source: Source, /, low: object, high: object = None, size: object = None, dtype: object = int
) -> object:
    return _integers(source, low, high, size, dtype)


def _is_distribution(p: Tensor, total: Size, given_dtype: DType) -> object:
    precision = np.finfo(given_dtype if given_dtype.kind == "f" else FLOAT64).eps
    return every(convert.same_size(p.shape[0], total), p >= 0, abs(p.sum() - 1) <= float(np.sqrt(precision)))


def _with_replacement(source: Source, total: Size, shape: Shape, chances: Tensor | None) -> Tensor:
    if chances is not None:
        steps = chances.cumsum()
        uniform = Tensor.of(source.draw("standard_uniform", (), shape))
        return convert.as_tensor(np.searchsorted(steps / steps[-1], uniform, side="right"))
    return Tensor.of(_draw_integers(source, source.trace.constant(0), arguments.span(0, total, False), shape))


def _without_replacement(source: Source, total: Size, count: Size, shuffle: bool) -> Tensor:
    if source.family is Family.LEGACY:
        return source.positions(Picking.NUMPY_SHUFFLE, total, total)[:count].copy()
    return source.positions(
        Picking.NUMPY_CHOICE if shuffle else Picking.NUMPY_UNSHUFFLED_CHOICE, total, count
    )


def _choice(
    source: Source,
    /,
    a: object,
    size: object = None,
    replace: object = True,
    p: object = None,
    axis: object = 0,
    shuffle: object = True,
) -> object:
    items, shape, is_legacy = arguments.tensor(a), arguments.shape(size), source.family is Family.LEGACY
    given = None if p is None else arguments.tensor(p)
    chances = None if given is None else arguments.tensor(given, FLOAT64)
    if type(replace) is not bool or type(shuffle) is not bool or type(axis) is not int:
        raise UnusualError
    has_axis = not items.ndim or (-items.ndim <= axis < items.ndim and (items.ndim == 1 or not is_legacy))
    if not has_axis or shape == () or (chances is not None and (chances.ndim != 1 or not replace)):
        raise UnusualError
    total = items.shape[axis] if items.ndim else arguments.integer(items)
    tests = [(total > 0) | _is_empty(shape)]
    if not replace:
        count = convert.size_product(shape or ())
        tests += [count >= 0, count <= total]
    if given is not None and chances is not None:
        tests.append(_is_distribution(chances, total, given.dtype if type(p) is Tensor else FLOAT64))

    def require(ok: object) -> None:
        source.require(ok, items, shape, replace, given, *(() if is_legacy else (axis,)))

    require(every(*tests))
    if replace:
        chosen = _with_replacement(source, total, shape or (), chances)
    else:
        picked = _without_replacement(source, total, count, shuffle)
        require(every(*(each >= 0 for each in shape or ())))  # NumPy draws before it looks at each size.
        chosen = picked[0] if not shape else picked if len(shape) == 1 else picked.reshape(shape).copy()
    if items.ndim:
        return np.take(items, chosen, axis)
    return chosen if shape else numbers.number(chosen.value)


def _legacy_choice(
    source: Source, /, a: object, size: object = None, replace: object = True, p: object = None
) -> object:
    return _choice(source, a, size, replace, p)


def _permutation(source: Source, /, x: object, axis: object = 0) -> object:
    items = arguments.tensor(x)
    if type(axis) is not int or not -max(items.ndim, 1) <= axis < max(items.ndim, 1):
        raise UnusualError
    if items.ndim:
        total = items.shape[axis]
        return np.take(items, source.positions(Picking.NUMPY_SHUFFLE, total, total), axis)
    if items.is_array:
        raise UnusualError
    total = arguments.at_least_zero(arguments.integer(x))
    return source.positions(Picking.NUMPY_SHUFFLE, total, total)


def _legacy_permutation(source: Source, /, x: object) -> object:
    return _permutation(source, x)


def _shuffle(source: Source, /, x: object, axis: object = 0) -> None:
    if type(x) is not Tensor or type(axis) is not int or not -x.ndim <= axis < x.ndim or x.is_structured:
        raise UnusualError
    operands.check(memory.is_writeable(x), ValueError, "array is read-only")

    def reorder() -> None:
        x[...] = _permutation(source, x, axis)

    if x.ndim == 1:
        reorder()
    else:  # Nothing is drawn for rows that are empty.
        branches.cond(source.trace, source.trace.truth(x.size), reorder, lambda: None)


def _legacy_shuffle(source: Source, /, x: object) -> None:
    _shuffle(source, x)


_LOCATED = _family(loc=(_anything, 0.0), scale=(_not_negative, 1.0))
_SCALED = _family(scale=(_not_negative, 1.0))

_COMMON: dict[str, Rule] = {
    **dict.fromkeys(("normal", "laplace", "gumbel", "logistic"), _LOCATED),
    **dict.fromkeys(("exponential", "rayleigh"), _SCALED),
    **dict.fromkeys(("chisquare", "standard_t"), _family(df=_positive)),
    **dict.fromkeys(("pareto", "power"), _family(a=_positive)),
    "beta": _family(a=_positive, b=_positive),
    "binomial": _binomial,
    "f": _family(dfnum=_positive, dfden=_positive),
    "gamma": _family(shape=_not_negative, scale=(_not_negative, 1.0)),
    "geometric": _family(p=lambda p: (p > 0) & (p <= 1)),
    "lognormal": _family(mean=(_anything, 0.0), sigma=(_not_negative, 1.0)),
    "poisson": _family(lam=(lambda lam: (lam >= 0) & (lam <= _MOST_POISSON_MEAN), 1.0)),
    "standard_cauchy": _family(),
    "standard_gamma": _family(shape=_not_negative),
    "triangular": _triangular,
    "uniform": _uniform,
    "weibull": _family(a=_not_negative),
}

GENERATOR_RULES: dict[str, Rule] = {
    **_COMMON,
    "random": functools.partial(_standard, "standard_uniform"),
    **{name: functools.partial(_standard, name) for name in ("standard_normal", "standard_exponential")},
    "choice": _choice,
    "integers": _integers,
    "logseries": _family(p=lambda p: (p >= 0) & (p < 1)),
    "noncentral_chisquare": _family(df=_positive, nonc=_not_negative),
    "noncentral_f": _family(dfnum=_positive, dfden=_positive, nonc=_not_negative),
    "permutation": _permutation,
    "shuffle": _shuffle,
    "vonmises": _family(mu=_anything, kappa=_not_negative),
    "wald": _family(mean=_positive, scale=_positive),
    "zipf": _family(a=lambda a: a > 1),
}

LEGACY_RULES: dict[str, Rule] = {
    **_COMMON,
    **dict.fromkeys(("random", "random_sample"), functools.partial(_legacy_standard, "standard_uniform")),
    **{
        name: functools.partial(_legacy_standard, name)
        for name in ("standard_normal", "standard_exponential")
    },
    "choice": _legacy_choice,
    "permutation": _legacy_permutation,
    "rand": functools.partial(_standard_by_sizes, "standard_uniform"),
    "randint": _randint,
    "randn": functools.partial(_standard_by_sizes, "standard_normal"),
    "shuffle": _legacy_shuffle,
}
