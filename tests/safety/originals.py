"""The saved graphs that forgeries start from: each case that can be saved, and programs for rarer ops."""

import contextlib
import copy
import json

import numpy as np
import scipy.linalg
from oracle import load_cases

import branchwise as bw
from branchwise.saving import container


def indexing(x, i):
    y = np.concatenate([x, x * 2])[:, ::-1].copy()
    y[i] = x.sum(axis=0)
    np.add.at(y, np.argsort(x[0]), 1.0)
    return np.sort(y[y > 1]), np.take(y, np.argmax(x, axis=0), axis=0), np.diagonal(x), y.reshape(-1)[i::2]


def ordering(x, i):
    row = np.sort(x[i])
    return np.searchsorted(row, x), bw.top_k(x, i), np.repeat(row, np.argsort(row)), np.cumprod(x, axis=1)


def factoring(x, i):
    square = x.T @ x + np.eye(x.shape[1])
    linalg = np.linalg
    return linalg.solve(square, x.T), linalg.cholesky(square), linalg.slogdet(square)[1], linalg.det(square)


def decomposing(x, i):
    linalg = np.linalg
    return linalg.qr(x)[0], linalg.eigh(x.T @ x)[1], linalg.svd(x, False)[0], linalg.lstsq(x, x)[0]


def attending(x, i):
    heads = bw.nn.layer_norm(x, x[0], x[i])[None]
    scores = bw.nn.softmax(heads @ heads.transpose(0, 2, 1) * 0.5)
    return bw.nn.gelu(scores @ heads + x[0]), bw.nn.log_softmax(x), bw.nn.attention(heads, heads, heads)


def convolving(x, i):
    images = x[None, :, :, None] * x[i, :2]
    kernel = images[0, :2, :3, :, None] * x[0, :4]
    filtered = np.tanh(bw.nn.conv(images, kernel, 2, "same") + x[1, :4])
    return bw.nn.max_pool(filtered, 2, 1, "same"), bw.nn.depthwise_conv(images[0], kernel[0], padding=1)


def fusing(x, i):
    centred = x - x.mean(axis=-1, keepdims=True)
    inner = np.where(x[1:, 1:] > 0, x[:-1, 1:], np.exp(x[1:, :-1]))
    return centred / np.sqrt((centred * centred).sum(axis=-1, keepdims=True) + 1), inner.max(axis=0)


def listing(x, i):
    rows = [x[0]]
    for row in x:
        rows.append(np.tanh(row + rows[-1]))
    rows[i] = rows[0] * 2
    rows.insert(i, rows.pop())
    rows.extend(rows[i:])
    return np.stack(rows), np.concatenate(rows[::2])


def looping(x, i):
    state, grown = x[0], x[:1]
    for step in range(i + 2):
        state = np.tanh(state @ (x.T @ x) + x[step]) if state.sum() > 0 else state * x[0, step]
        grown = np.concatenate([grown, state[None]])
    return state * 2 + 1, grown


def recurring(x, i):
    matrix, state = x.T @ x, x[i]
    for row in x:
        state = np.tanh(row @ matrix + matrix @ state)
    return state, matrix


def writing(x, i):
    before = x * (int(i) ** 2 % 3 / abs(int(i) << 1 | 1))
    x[np.argsort(x[:, 0])] = before[::-1]
    x[i] += x.ravel("K")[0]
    return before, x[1:]


def filtering(x, i):
    spectrum = np.fft.rfft(x, i + 6, axis=0) * np.fft.fft(x[0])
    return abs(np.fft.irfft2(spectrum)), np.convolve(x[0], x[i]), np.histogram(x, np.sort(x[0]))[0]


def tiling(x, i):
    """Wide enough for Winograd's method."""
    images = np.broadcast_to(x[None, :8, :1, None] * x[0, :32], (3, 8, 8, 32))
    return (bw.nn.max_pool(bw.nn.conv(images, images[:, :3, :1] * x[i, :32, None], padding=1), 3),)


CODES = [bw.Variable(np.eye(34, 70, dtype=np.float32), storage=name) for name in ("int8", "bfloat16")]


def decoding(x, i):
    first, second = CODES
    return x @ first @ second.T, first @ (x[i] @ second), x @ first[:, 3:9], second[np.argsort(x[0])]


def triangular(x, i):
    square = x.T @ x + np.eye(x.shape[1])
    factor = scipy.linalg.cho_factor(square)
    solved = scipy.linalg.cho_solve(factor, x.T), scipy.linalg.solve_banded((1, 1), square[:3], x[i])
    return *solved, scipy.linalg.lu(square)[1], scipy.linalg.eigh(square, square)[0], np.linalg.eig(square)[1]


def counting(x, i):
    groups, seen = {}, set()
    for number in x[i].tolist():
        groups.setdefault((int(number), 0.5), []).append(number)
        seen.add(int(number) * 7)
        seen.discard(int(i))
    return len(groups.popitem()[1]), groups, seen.copy(), [sorted(row) for row in groups.values()]


def viewing(x, i):
    windows = np.lib.stride_tricks.sliding_window_view(x[0], i + 1)
    return windows.sum(axis=1), np.unpackbits(x.view(np.uint8)), np.spacing(x), np.median(x, axis=0)


def nesting(x, i):
    out = np.zeros_like(x)
    for row in range(len(x)):
        for column in range(i, x.shape[1]):
            out[row, column] = x[row, column - i] * x[row - 1, column] + x[row, :column] @ x[0, :column]
    return (out,)


def batching(x, i):
    def settle(row):
        while row @ row > 1:
            row = np.tanh(row @ (x.T @ x)) / 9 if row[i] > 0 else row / 2
        return row

    return bw.vmap(settle)(x), bw.jvp(settle, (x[0],), (x[i],))[1]


def gradient_of(function):
    def loss(x, i):
        return sum((y * y).sum() for y in function(x, i) if not isinstance(y, tuple))

    return bw.grad(loss)


PROGRAMS = [
    indexing,
    ordering,
    factoring,
    decomposing,
    attending,
    convolving,
    fusing,
    listing,
    looping,
    recurring,
    writing,
    filtering,
    tiling,
    decoding,
    triangular,
    counting,
    viewing,
    nesting,
    batching,
]


def program_graphs():
    for function in [*PROGRAMS, *map(gradient_of, PROGRAMS)]:
        for shape, dtype in [((None, None), "float64"), ((9, 34), "float32"), ((None, 19), "float32")]:
            with contextlib.suppress(bw.TraceError, ValueError):  # Some have no gradient, or one width.
                yield bw.function(function).trace(bw.TensorSpec(shape, dtype), np.int64(1))


def case_graphs():
    for name, build in load_cases().items():
        if ".case_" in name:
            function, calls = build()
            yield bw.function(function).trace(*copy.deepcopy(next(c for c in calls if not callable(c))))


def read(path):
    document, tensors = container.read(path, "graph")
    return json.dumps(document), tensors


def read_all(folder):
    """Return each original's document, as text, and its tensors. They are written if the folder is new."""
    if not folder.exists():
        folder.mkdir(parents=True)
        for kind, graphs in [("program", program_graphs()), ("case", case_graphs())]:
            for number, graph in enumerate(graphs):
                with contextlib.suppress(bw.TraceError):
                    bw.save(graph, folder / f"{kind}{number:03}.safetensors")
    programs, cases = ([read(path) for path in sorted(folder.glob(kind))] for kind in ("program*", "case*"))
    return programs * (len(cases) // len(programs) + 1) + cases
