"""Ufuncs, their methods, and Python's operators."""

from drawing import BOOLS, DTYPES, FLOATS, INTEGERS, NUMBERS
from harness import case

from branchwise.numpy_api.arithmetic.ufuncs import ELEMENTWISE

UNARY = [ufunc.__name__ for ufunc in ELEMENTWISE if ufunc.nin == 1]
BINARY = [ufunc.__name__ for ufunc in ELEMENTWISE if ufunc.nin == 2]
ARITHMETIC = ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^"]
COMPARISONS = ["==", "!=", "<", "<=", ">", ">="]
FOLDS = ["add", "multiply", "maximum", "minimum", "logical_and", "logical_or"]
COMPOSED_FOLDS = ["fmax", "fmin", "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor"]


def pair(d):
    a = d.array()
    b = d.array(d.broadcastable(a.shape, wrong=1)) if d.chance(0.03) else d.operand(a.shape)
    return (a, b) if d.flag() else (b, a)


@case(*UNARY, draws=8)
def unary(d, name):
    return f"np.{name}({d.python_scalar() if d.chance(0.1) else d.array()})"


@case(*BINARY)
def binary(d, name):
    a, b = (d.python_scalar(), d.python_scalar()) if d.chance(0.08) else pair(d)
    return f"np.{name}({a}, {b})"


@case(*ARITHMETIC, *COMPARISONS)
def operator(d, symbol):
    a, b = pair(d)
    return f"{a} {symbol} {b}"


@case(*ARITHMETIC)
def in_place(d, symbol):
    a = d.array()
    return f"{a} {symbol}= {d.operand(a.shape, a.dtype if d.flag() else DTYPES)}\n{a}"


@case("-", "+", "~", "abs")
def unary_operator(d, symbol):
    return f"{symbol}({d.array()})"


@case(draws=40)
def constant_power(d):
    return f"{d.array()} ** {d.choice(-1, 0, 1, 2, 3, 4, 0.5, 2.0, 3.0, -1.0)}"


@case(draws=60, since="2.2.6")  # NumPy 2.1 can crash on an integer that is out of range.
def compare_across_integer_ranges(d):
    a = d.array(dtypes=INTEGERS)
    if d.flag():
        b = d.array(d.broadcastable(a.shape), ("int8", "int64", "uint64"))
    else:
        b = d.number(d.choice(-1, -200, 300, 2**63 - 1, -(2**63), 2**63, 2**64, -(2**70)))
    a, b = (a, b) if d.flag() else (b, a)
    return f"{a} {d.choice(*COMPARISONS)} {b}"


@case(draws=30)
def operator_with_python_objects(d):
    a = d.array(d.choice((), (3,), (2, 3)), high=3, special=False)
    if d.flag():
        return f"{a} {d.choice('==', '!=')} {d.choice(None, 'text')!r}"
    return f"{a} {d.choice('+', '<', '-')} {d.choice(None, [1, 2, 3], (0.5, 1, True), range(3))}"


@case(draws=100)
def ufunc_keywords(d):
    name = d.choice("add", "multiply", "maximum", "less", "divide", "logical_and")
    shape = d.shape()
    a, b = (d.array(d.broadcastable(shape), low=1, special=False) for _ in range(2))
    options = d.keywords(0.2, dtype=d.dtype, casting=d.choice("unsafe", "safe"))
    if d.chance(0.8):
        out = d.array(shape if d.chance(0.9) else d.broadcastable(shape), scalars=False)
        options += f", out={out}" + d.keywords(where=lambda: d.array(d.broadcastable(shape), BOOLS))
    return f"np.{name}({a}, {b}{options})"


@case()
def two_outputs(d):
    a = d.array(dtypes=FLOATS)
    first, second = (d.array(a.shape, a.dtype, scalars=False) for _ in range(2))
    return f"np.divmod({a}, 2, {d.choice(f'{first}, {second}', f'out=({first}, None)')})"


@case(*BINARY, draws=2)
def outer(d, name):
    return f"np.{name}.outer({d.array(max_rank=2)}, {d.array(max_rank=2)})"


@case(*FOLDS, *COMPOSED_FOLDS, refusals="folding")
def ufunc_reduce(d, name):
    a = d.array(low=-2, high=2, special=name not in ("add", "multiply"))
    return f"np.{name}.reduce({a}{d.keywords(0.6, axis=d.axes(a.ndim), keepdims=d.flag())})"


@case(*FOLDS, *COMPOSED_FOLDS, draws=8, refusals="folding")
def ufunc_accumulate(d, name):
    a = d.array()
    return f"np.{name}.accumulate({a}{d.keywords(0.6, axis=d.axis(a.ndim))})"


@case("add", "subtract", "multiply", "maximum", "minimum", draws=20, refusals="values for an array of")
def ufunc_at(d, name):
    a = d.array(dtypes=NUMBERS, min_rank=1, empty=False)
    rows = d.array(
        d.shape(max_rank=2), ("int32", "int64"), low=-a.shape[0], high=a.shape[0] - 1, special=False
    )
    key, shape = d.choice((rows, rows.shape + a.shape[1:]), ("slice(None)", a.shape), (0, a.shape[1:]))
    if a.ndim > 1:  # For a vector, NumPy reads past the end of values that need broadcasting.
        shape = d.broadcastable(shape)
    values = d.array(shape, a.dtype if d.chance(0.7) else NUMBERS, special=False)
    return f"np.{name}.at({a}, {key}, {d.choice(values, values, d.number(2))})"
