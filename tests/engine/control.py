"""Branches and loops for hand-built graphs."""

import numpy as np

from branchwise import _engine

BOOL, INT64, FLOAT64 = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)


def op(builder, name, *inputs, attrs=()):
    """Emit an op. Plain numbers and arrays among its inputs become constants."""
    return builder.emit(name, [as_value(builder, value) for value in inputs], attrs)


def as_value(builder, value):
    if value is None or isinstance(value, _engine.Value):
        return value
    return builder.constant(value, np.asarray(value).dtype)


def as_values(builder, values):
    return [as_value(builder, value) for value in values]


def in_new_region(builder, build):
    region = builder.new_region()
    builder.enter(region)
    results = as_values(builder, build())
    builder.leave()
    return region, results


def cond(builder, test, if_true, if_false):
    """Each side is a function that returns a list of results."""
    sides = [*in_new_region(builder, if_true), *in_new_region(builder, if_false)]
    return builder.cond(as_value(builder, test), *sides)


def loop(builder, test, body, initial, *, sizes_vary=False):
    """`while test(*state): state = body(*state)`."""
    initial = as_values(builder, initial)

    def carry(value):
        shape = (-1,) * len(value.shape) if sizes_vary else value.shape
        return builder.carried(value.dtype, shape, value.is_list)

    def iterate():
        following = as_values(builder, body(*[carry(value) for value in initial]))
        return [test(*following), *following]

    first_test = as_value(builder, test(*initial))
    region, (next_test, *following) = in_new_region(builder, iterate)
    return builder.loop(region, first_test, initial, next_test, following)


def repeat(builder, count, body, initial, *, sizes_vary=False):
    """`for i in range(count): state = body(i, *state)`."""
    return loop(
        builder,
        lambda i, *_: op(builder, "less", i, count),
        lambda i, *state: [op(builder, "py_add", i, 1), *body(i, *state)],
        [0, *initial],
        sizes_vary=sizes_vary,
    )[1:]
