"""Python's `complex` as a run-time number, `cmath`, and what NumPy's complex and float16 arrays add."""

import cmath
import itertools
import math
import operator
import warnings

import numpy as np
import pytest
from oracle import check

import branchwise as bw

PARTS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 720.0, 1.5e308, math.inf, -math.inf, math.nan]
GRID = [complex(*parts) for parts in itertools.product(PARTS, PARTS)]
FINITE = [0j, complex(-0.0, 0.0), 1 + 0j, complex(-4, -0.0), 2 - 3j, 0.1 + 0.7j, -1j, 1e200 + 1e200j]
INFINITE = [complex(math.inf, 1), complex(-math.inf, math.inf), complex(math.nan, -math.inf)]
Z = np.array([1 + 2j, -0.5j, 3 - 1j, 0.25])


def outcome(function, *args):
    try:
        return function(*args)
    except (ArithmeticError, TypeError, ValueError) as error:
        if isinstance(error, bw.TraceError):
            raise
        return type(error), str(error)


def assert_exact(function, *calls):
    decorated = bw.function(function)
    for call in calls:
        with np.errstate(all="ignore"):
            assert repr(outcome(decorated, *call)) == repr(outcome(function, *call)), call


OPERATORS = [getattr(operator, name) for name in "add sub mul truediv eq ne lt floordiv mod and_".split()]


@pytest.mark.filterwarnings("ignore:.*has been traced")
@pytest.mark.parametrize("function", OPERATORS, ids=lambda function: function.__name__)
def test_arithmetic_has_pythons_bits_and_errors(function):
    points = np.array(FINITE + INFINITE)
    assert_exact(lambda a, b: function(complex(a), complex(b)), *itertools.product(points, points))
    for kind, others in ((float, [0.0, -2.5]), (int, [0, 3]), (bool, [True])):
        calls = list(itertools.product(points, np.array(others)))
        assert_exact(lambda a, b, kind=kind: function(complex(a), kind(b)), *calls)
        assert_exact(lambda a, b, kind=kind: function(kind(b), complex(a)), *calls)


def test_powers():
    exponents = np.array([0, 2, 3, -1, 0.5, 1j, 2 - 1j])
    check(lambda a, b: complex(a) ** complex(b), *itertools.product(np.array(FINITE), exponents))
    check(lambda a, n: (complex(a) ** int(n), 2 ** complex(a), pow(complex(a), 2)), (Z[0], np.int64(-3)))


def test_a_power_whose_type_depends_on_the_run():
    check(
        lambda x: (float(x) ** 0.5 * 2, type(float(x) ** 1.5).__name__),
        *((x,) for x in np.array([4.0, -8, 9])),
    )
    assert_exact(lambda n: 2 ** int(n) + 1, *((n,) for n in np.array([3, -1, 2])))
    check(lambda x, out: out.fill((-8) ** float(x)), *((x, np.zeros(1, complex)) for x in np.array([0.5, 2])))
    with pytest.raises(
        bw.TraceError, match="is complex in Python"
    ):  # After a write, a call cannot be repeated.
        bw.function(lambda x: (x.fill(x[0] - 2), float(x[0]) ** 0.5))(np.ones(1))


def test_an_integer_compares_exactly():
    check(lambda z, n: complex(z) == int(n), *((np.complex128(2**60), np.int64(2**60 + n)) for n in (0, 1)))


@pytest.mark.filterwarnings("ignore:complex.. argument")
@pytest.mark.parametrize(
    "function",
    [
        lambda z: (abs(z), -z, +z, z.real, z.imag, z.conjugate(), bool(z), not z),
        lambda z: (type(z).__name__, isinstance(z, complex), np.isscalar(z), np.iscomplexobj(z), np.real(z)),
        lambda z: (
            complex(z),
            complex(z, z),
            complex(z.real),
            complex(1, z.imag),
            complex(imag=z),
            complex(z, 2),
        ),
        lambda z: (z.real.imag, z.real.conjugate(), (z == 0).real, (z == 0).imag, (z == 0).conjugate()),
        lambda z: (str(z), f"{z:.2f} {z!r}", "%s" % z),  # noqa: UP031
        lambda z: (sum([z, 1, 2.0]), math.prod([z, 2j]), z in (1, -1j)),
        lambda z: ~z,
        lambda z: float(z),
        lambda z: int(z),
        lambda z: round(z),
        lambda z: math.sqrt(z),
        lambda z: max(z, 1),
        lambda z: sorted([z, z + 1]),
        lambda z: range(z),
        lambda z: np.zeros(2).__setitem__(0, z),
        lambda z: np.array([z], float),
    ],
)
def test_built_ins(function):
    assert_exact(
        lambda z: function(complex(z)), *((z,) for z in np.array([*FINITE, complex(1.5e308, 1.5e308)]))
    )


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "float16", "float32", "float64", "complex64"])
def test_promotion_is_weak(dtype):
    def scaled(x, z):
        return (
            x * complex(z),
            1j * x,
            x[0] * 1j,
            np.add(x, 2j),
            np.where(x, 1j, x),
            np.result_type(x, 1j).name,
        )

    check(scaled, (np.ones(2, dtype), Z[0]))


def test_a_python_complex_takes_a_float64_for_a_float():
    assert_exact(
        lambda x: (1j * x[0], x[0] * 1j, 2j + x.sum(), 1j == x[0], 1j < x[0]), (np.array([2.0, 0.0]),)
    )
    assert_exact(lambda x: 1j / x[1], (np.array([2.0, 0.0]),))


def test_an_argument_that_varies_becomes_an_input():
    decorated = bw.function(lambda x, c: x * c + c * c)
    for step in range(8):
        c = complex(step, 1)
        np.testing.assert_array_equal(decorated(Z, c), Z * c + c * c)
    assert decorated.trace_count < 5


def escape_time(c, limit):
    z, steps = 0, 0
    while abs(z) <= 2 and steps < limit:
        z, steps = z * z + c, steps + 1
    return z, steps


def test_an_orbit_has_the_same_bits():
    points = np.array([-0.75 + 0.1j, -1.25066 + 0.02012j, 1 + 1j])
    calls = [(c, np.int64(limit)) for c in points for limit in (0, 300)]
    assert_exact(escape_time, *calls)
    assert_exact(lambda c, limit: escape_time(complex(c), limit), *calls)


@pytest.mark.parametrize("start", [0, 0.0, 0j, 0.1j])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_a_total_that_starts_as_a_python_number(start, dtype):
    def total_of(z, n):
        total = start
        for i in range(n):
            total += z[i]
        return (
            complex(total),
            complex(total * np.float32(3)),
            float(abs(total)),
            float(total.real),
            str(total),
        )

    assert_exact(total_of, *((Z.astype(dtype), np.int64(n)) for n in (0, 1, 4)))


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_only_numpys_complex_converts_to_a_float():
    assert_exact(lambda z, n: float(sum(z[:n], 0j)), (Z, np.int64(0)), (Z, np.int64(2)))


def test_complex_keys_equal_and_hash_as_pythons_do():
    def walk(turns):
        position, heading, seen, visits = 0j, 1, {0, 1j}, {}
        for turn in turns:
            heading *= 1j if turn > 0 else -1j
            position += heading
            seen.add(position)
            visits[position, 1] = visits.get((position, 1), 0) + 1
        return list(seen), visits, -1.0 in seen, np.complex64(position) in seen

    assert_exact(walk, (np.sin(np.arange(40.0) ** 2),), (np.ones(40),))


def test_a_root_that_is_real_or_complex():
    def root(d, out):
        r = math.sqrt(d) if d >= 0 else cmath.sqrt(d)
        if isinstance(r, float) and r > 1:
            out[0] = r
        return r, r.imag, np.array([r, 1])

    check(root, *((np.float64(d), np.zeros(1)) for d in (4, -4, 0.25)))


def assert_close_parts(got, want, note):
    assert type(got) is type(want), note
    if isinstance(want, tuple) and isinstance(want[0], type):
        assert got == want, note
        return
    mine, theirs = (np.array([value], complex).view(float) for value in (got, want))
    np.testing.assert_allclose(mine, theirs, rtol=1e-12, atol=1e-300, err_msg=note)


UNARY = "sqrt exp log log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"


@pytest.mark.parametrize("name", [*UNARY.split(), "phase", "polar", "isnan", "isinf", "isfinite"])
def test_cmath_of_one_argument(name):
    function = getattr(cmath, name)
    decorated = bw.function(lambda z: function(z), host_calls=False)
    for z in GRID:
        got, want = outcome(decorated, np.complex128(z)), outcome(function, z)
        if cmath.isnan(z) and type(want) is complex:  # Editions of C differ on the part beside a NaN.
            got, want = (cmath.isnan(got), cmath.isinf(got)), (cmath.isnan(want), cmath.isinf(want))
        assert_close_parts(got, want, f"{name}({z})")
    assert_close_parts(decorated(np.float32(-0.5)), function(-0.5), "of a real")


@pytest.mark.parametrize(
    ("function", "values"),
    [(cmath.rect, PARTS), (cmath.log, FINITE), (cmath.isclose, [*FINITE, 1 + 1e-10j, complex(math.inf, 1)])],
)
def test_cmath_of_two_arguments(function, values):
    decorated = bw.function(lambda a, b: function(a, b), host_calls=False)
    for pair in itertools.product(np.array(values), repeat=2):
        assert_close_parts(outcome(decorated, *pair), outcome(function, *pair), str(pair))


def test_errors_can_be_caught():
    def guarded(z):
        try:
            return cmath.log(z) + 1 / (complex(z) - 1)
        except (ValueError, ZeroDivisionError) as error:
            return complex(isinstance(error, ValueError))

    check(guarded, *((z,) for z in np.array([0, 1, 2j])))


def written_parts(z, x):
    z.real[0] = 7
    z.imag = x
    z[1:].imag *= 2
    own = z * 2
    part = own.real if x[0] > 0 else own.imag
    part[1] = -1
    own.reshape(2, 2).T.imag[0] += 1
    single = np.array(z[2])
    single.real = 5
    single.imag[...] += 1
    return own, z.real, np.imag(z), single, x.imag


def test_the_parts_of_an_array_are_views():
    check(written_parts, (Z, np.arange(4.0)), (Z.astype(np.complex64), np.ones(4)))
    z = Z.copy()
    bw.function(lambda z: z.imag)(z)[0] = 9
    assert z[0] == 1 + 9j
    assert_exact(lambda x: setattr(x, "imag", 1), (np.ones(2),))
    check(lambda x: setattr(x, "real", 3), (np.ones(2),))


def test_the_parts_of_a_field():
    def turn(waves):
        waves["z"].imag += waves["k"]
        waves["z"] *= 1j
        return waves["z"].real, waves[0]["z"].imag, waves["k"].sum()

    check(turn, (np.array([(1, 2j), (3, 1 - 1j)], [("k", np.float16), ("z", np.complex128)]),))


@pytest.mark.parametrize(
    "function",
    [
        lambda z: z.astype(float),
        lambda z: float(z[0]),
        lambda z: int(z[0]),
        lambda z: np.zeros(4).__setitem__(slice(None), z),
        lambda z: np.zeros(4, np.int8).__setitem__(0, z[0]),
        lambda z: z.astype(np.float32) if z[0].real > 0 else z.real.astype(np.float32),
        lambda z: (z.astype(bool), np.abs(z), z.var(), np.linalg.norm(z), np.cov(z), np.angle(z)),
    ],
)
def test_dropping_an_imaginary_part_warns_on_every_run(function):
    decorated = bw.function(function)
    for z in (Z, Z, -Z):
        issued = []
        for candidate in (function, decorated):
            with warnings.catch_warnings(record=True, action="always") as caught:
                candidate(z)
            issued.append([(each.category, str(each.message), each.lineno) for each in caught])
        assert issued[0] == issued[1]


def test_real_if_close():
    calls = [(Z,), (Z.real + 1e-15j,), (Z.real + 1e-9j,), (Z.real,)]
    check(lambda z: (np.real_if_close(z), np.real_if_close(z, tol=1e-6) * 2), *calls)


def test_a_grid_with_a_run_time_number_of_points():
    check(
        lambda n: (np.mgrid[0 : 1 : int(n) * 1j, -1:1:3j], np.r_[0 : 2 : n * 1j]),
        (np.int64(4),),
        (np.int64(1),),
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.sum(), x.sum(axis=0), x.T.sum(axis=0), x[:, :1].sum(axis=0), x.cumsum(axis=0)[-1]),
        lambda x: (
            x.mean(),
            x.mean(axis=0),
            (x * 300).var(),
            x.T @ x,
            np.linalg.norm(x),
            np.einsum("ij->", x / 8),
        ),
    ],
)
def test_float16_accumulates_as_in_numpy(function):
    check(function, *((np.ones((5000, 2), np.float16, order),) for order in "CF"))


def test_declared_inputs():
    inner = bw.function(lambda x: x + 1, signature=[bw.TensorSpec((None,), np.float16)])
    for function in (inner, bw.function(lambda x: inner(x))):
        assert function(np.array([2])).dtype == np.float16
        for bad in (np.array([2 + 1j]), np.array([70000])):
            with pytest.raises(bw.FeedError):
                function(bad)
