"""The schemas of scalars, and when a join may give a Python number another type."""

from __future__ import annotations

import cmath
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from branchwise.base.dtypes import BOOL, DTYPE_CODES, FLOAT64, DType
from branchwise.core import structures
from branchwise.core.context import current
from branchwise.core.numbers import INT64_RANGE, NUMBER_DTYPES, NUMBER_TYPES, Number
from branchwise.core.tensor import Tensor


@dataclass(eq=False)
class Scalar:
    """A NumPy scalar or, if weak, a Python number.

    `constant` is its value, if it always has one. `originals` are the types that it may really have: a join
    has changed those to this one, which holds their values exactly.
    """

    dtype: DType
    is_weak: bool
    constant: Any = None
    originals: tuple[Scalar, ...] = ()

    @property
    def type(self) -> Any:
        return NUMBER_TYPES[self.dtype] if self.is_weak else self.dtype.type

    @property
    def flagged(self) -> tuple[Scalar, ...]:
        """The originals that have a leaf, which says whether the value is of that type."""
        return self.originals if self.originals and current().hints.flags_originals else ()


def scalar_schema(value: object) -> Scalar | None:
    kind = type(value)
    if type(value) is Number or (type(value) is Tensor and value.storage is None):
        return Scalar(
            value.dtype, type(value) is Number, None, tuple(schema for _, schema in value.originals)
        )
    if kind in NUMBER_DTYPES:
        return Scalar(NUMBER_DTYPES[kind], True) if kind is not int or value in INT64_RANGE else None
    if isinstance(value, np.generic) and value.dtype in DTYPE_CODES:
        return Scalar(value.dtype, False)
    return None


def narrowest_schema(value: object) -> Scalar | None:
    """Return `scalar_schema(value)`, with the value too if it is a real Python number."""
    schema = scalar_schema(value)
    return Scalar(schema.dtype, True, value) if schema and type(value) in NUMBER_DTYPES else schema


def are_alike(first: Scalar, second: Scalar) -> bool:
    return first.dtype == second.dtype and first.is_weak == second.is_weak


def are_equal(first: Scalar, second: Scalar) -> bool:
    return (
        are_alike(first, second)
        and structures.same_constant(first.constant, second.constant)
        and len(first.originals) == len(second.originals)
        and all(map(are_equal, first.originals, second.originals))
    )


def is_exact_in(schema: Scalar, dtype: DType) -> bool:
    """Whether a dtype holds every value of a schema exactly. A real number never counts as complex."""
    if (schema.dtype.kind == "c") != (dtype.kind == "c"):  # Too much else tells the two apart.
        return False
    if schema.dtype in (dtype, BOOL):
        return True
    if _rank(schema.dtype) > _rank(dtype):
        return False
    if schema.constant is None:
        loses_digits = dtype == FLOAT64 and schema.dtype.kind in "iu" and schema.dtype.itemsize == 8
        return bool(np.can_cast(schema.dtype, dtype)) and not loses_digits
    value = schema.constant if schema.is_weak else schema.constant.item()
    if dtype.kind not in "fc":
        return bool(np.iinfo(dtype).min <= value <= np.iinfo(dtype).max)
    with np.errstate(all="ignore"):
        return cmath.isnan(value) or bool(dtype.type(value).item() == value)


def _rank(dtype: DType) -> int:
    return "bifc".index(dtype.kind.replace("u", "i"))


def adopts(schema: Scalar, other: Scalar, *, even_if_strong: bool = False) -> bool:
    """Whether a join may give a Python number the other's type."""
    may_change = schema.is_weak or (even_if_strong and not other.is_weak)
    return may_change and _rank(schema.dtype) <= _rank(other.dtype) and is_exact_in(schema, other.dtype)


def widened(schema: Scalar, other: Scalar) -> Scalar:
    """Return a schema of `schema`'s type that holds the values of `other` too: itself if it does."""
    is_alike = are_alike(schema, other)
    if is_alike and schema.constant is None and not other.originals:
        return schema
    constant = (
        schema.constant if is_alike and structures.same_constant(schema.constant, other.constant) else None
    )
    more = () if is_alike else (Scalar(other.dtype, other.is_weak, other.constant),)
    originals = distinct(
        each for each in (*schema.originals, *other.originals, *more) if not are_alike(each, schema)
    )
    result = Scalar(schema.dtype, schema.is_weak, constant, originals)
    return schema if are_equal(schema, result) else result


def distinct(schemas: Iterable[Scalar]) -> tuple[Scalar, ...]:
    """Return one schema for each type, in a fixed order."""
    by_type: dict[tuple[int, bool], Scalar] = {}
    for schema in schemas:
        key = DTYPE_CODES[schema.dtype], schema.is_weak
        by_type[key] = widened(by_type.get(key, schema), schema)
    return tuple(by_type[key] for key in sorted(by_type))


def holds(schema: Scalar, other: Scalar) -> bool:
    """Whether every value of `other` fits `schema` as it is."""
    may_fit = are_alike(schema, other) or adopts(other, schema, even_if_strong=True)
    return may_fit and widened(schema, other) is schema
