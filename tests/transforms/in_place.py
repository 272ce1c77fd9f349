"""Programs that write to arrays with several names. Each takes `x`, a spare array, and a count."""

import collections
import heapq
import types

import numpy as np

import branchwise as bw

PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


@program
def swapped_buffers(x, spare, n):
    u, v = x.copy(), np.zeros_like(x)
    for _ in range(n):
        v[1:-1] = u[1:-1] + 0.3 * (u[2:] - 2 * u[1:-1] + u[:-2]) * np.cos(u[1:-1])
        v[0] += 0.1 * v[1]
        u, v = v, u
    return (u**2).sum() + (v * x).sum()


@program
def swapped_with_an_argument(x, spare, n):
    u, v = spare, x * 2
    for _ in range(n):
        for i in range(1, len(x) - 1):
            v[i] = np.sin(u[i - 1] * u[i + 1]) + x[i] * v[i]
        u, v = v, u
    return (u * u).sum() + v.prod() + spare[2]


@program
def rotated_with_a_lasting_name(x, spare, n):
    old, now, new = x.copy(), x * x, np.zeros(6)
    first = now
    for _ in range(n):
        new[1:] = 2 * now[1:] - old[1:] + 0.1 * np.sin(first[:-1])
        old, now, new = now, new, old
    return (now * first).sum()


@program
def workspace_argument(x, spare, n):
    total = 0.0
    for t in range(n):
        total += spare[0] * spare[-1]
        np.multiply(spare[::-1], x, out=spare)
        spare[t % 6] = np.cos(x[1] * spare[2])
    return total + (spare * x).sum()


@program
def chosen_by_a_branch(x, spare, n):
    y, z = x * 2, x * 3
    (y if n > 2 else z)[0] = np.sin(x[1])
    return (y * z).sum()


@program
def chosen_among_shapes(x, spare, n):
    y, z = x * 2, x[:4] ** 2
    for t in range(n):
        target = y[1:] if t % 2 else z
        target[t % 3] *= target[-1]
        target[:2] += np.sin(y[:2])
    return y.prod() + (z**2).sum()


@program
def through_a_reshape(x, spare, n):
    grid = np.outer(x[:2], x[2:5])
    flat = grid.reshape(-1)
    for t in range(n):
        flat[t % 6] = flat[-1 - t % 6] * grid[1, 0]
        grid.T[1] += np.sin(flat[:2])
    return (grid**2).sum()


@program
def through_a_reshape_of_an_argument(x, spare, n):
    grid = spare.reshape(2, 3)
    copied = grid.T.reshape(-1)
    for t in range(n):
        grid[t % 2] = np.sin(grid[0] * x[:3])
        copied[t % 6] += spare[1] * x[5]
    return (spare * copied).sum()


@program
def through_slices_of_an_argument(x, spare, n):
    inner, backwards = spare[1:-1], spare[::-2]
    for t in range(n):
        inner[t % 4 - 2] = x[t % 6] * backwards[t % 3]
        backwards[:2] *= inner[1:3]
    return (spare**2).sum()


@program
def by_arrays_of_indices(x, spare, n):
    for t in range(n):
        spare[np.array([0, 2, 0]) + t % 3] = x[:3] * spare[np.array([5, -2, 5])]
        np.add.at(spare, [1, 1, 4], np.sin(spare[:3]))
        spare[spare > 1.2] *= x[0]
    return (spare**2).sum()


@program
def by_extremes_and_products(x, spare, n):
    for t in range(n):
        np.maximum.at(spare, [1, 1, t % 6], np.sin(x[:3] + t))
        np.multiply.at(spare, [0, 2, 0], x[3:] - [0.3, 0, 0])  # One factor may be zero.
    return (spare * x).sum()


@program
def parts_of_complex_numbers(x, spare, n):
    z = x * (1 + 0.5j)
    one, other = z.real, z.imag[::-1]
    for t in range(n):
        one[t % 6] = np.sin(other[1] * (z * z)[2].imag)
        z[1:] *= np.exp(1j * x[1:])
        one, other = other, one
    return abs(z + 3).sum()


@program
def recursion_that_only_writes(x, spare, n):
    def mix(part, k):
        if k > 0:
            mix(part[::-1], k - 1)
            part[0] = np.sin(part[1] + part[0])

    spare[:] = x
    mix(spare, n)
    return spare @ spare


@program
def made_again_after_the_last_write(x, spare, n):
    def product(a, b):
        return np.sin(a * b)

    u, v = product(x, x), spare
    for _ in range(n):
        u, v = v, u
        v[0] = np.cos(u[1])
    last = product(u, v)
    chosen = u[::-1] if n > 2 else last
    return chosen @ last


@program
def on_a_diagonal(x, spare, n):
    grid = np.outer(x[:3], x[3:])
    other = grid if n > 2 else grid * 2
    np.einsum("ii->i", other)[:] = np.sin(grid[0])
    return (grid @ other).sum()


@program
def arrays_in_a_list(x, spare, n):
    states = [x * 1.5]
    for t in range(n):
        states.append(np.sin(states[-1]))
        states[t // 2][t % 6] *= states[-1][0]
    return (np.stack(states) ** 2).sum()


@program
def ping_pong_by_index(x, spare, n):
    buffers = [x.copy(), np.zeros(6)]
    for t in range(n):
        buffers[(t + 1) % 2][1:] = np.sin(buffers[t % 2][:-1]) * x[1:]
    return (buffers[0] * buffers[1]).sum() + buffers[1].sum()


@program
def arrays_in_an_object(x, spare, n):
    state = types.SimpleNamespace(now=x.copy(), new=spare)
    for _ in range(n):
        state.new[:] = np.tanh(state.now * state.new)
        state.now, state.new = state.new, state.now
    return (state.now**2).sum()


@program
def made_anew_in_a_loop(x, spare, n):
    last, total = spare, 0.0
    for _ in range(n):
        fresh = x * last
        last[0] = fresh[1] ** 2
        total += (last * spare).sum()
        last = fresh
    return total + last.sum()


@program
def iterated_after_the_writes(x, spare, n):
    spare[:] = x * x
    y = spare
    for _ in range(n):
        y = np.sin(y) * spare
    return y.sum()


@program
def rows_of_rows(x, spare, n):
    table = np.outer(x, x)
    for i in range(1, n):
        for j in range(5, 0, -2):
            table[i % 6][j] = table[i % 6 - 1][j - 1] * np.cos(table.T[j][i % 6])
    return (table**2).sum()


@program
def triangular_loops(x, spare, n):
    lower = np.outer(x, x) + 3 * np.eye(6)
    for i in range(min(n, 6)):
        for j in range(i):
            lower[i, j] = (lower[i, j] - lower[i, :j] @ lower[j, :j]) / lower[j, j]
        lower[i, i] = np.sqrt(lower[i, i] - lower[i, :i] @ lower[i, :i])
    return np.tril(lower).sum()


@program
def floats_in_a_dict(x, spare, n):
    totals = {}
    for t in range(n):
        totals[t * t % 5] = totals.get(t * t % 5, 1.0) * x[t % 6] + 0.5
    return sum(value * value for value in totals.values()) + x[0]


@program
def floats_in_a_heap(x, spare, n):
    heap, total = [(x[0], 0)], 0.0
    for t in range(n):
        heapq.heappush(heap, (x[t % 6] * (t + 2), t + 1))
        if t % 2:
            total = np.sin(total) + heapq.heappop(heap)[0] ** 2
    return total + heap[0][0]


@program
def floats_in_nested_lists(x, spare, n):
    rows, recent = [[x[0]]], collections.deque([x[1]], maxlen=3)
    for t in range(n):
        rows.append([recent[0]])
        rows[t // 2].append(np.sin(rows[t][-1] * x[t % 6]))
        rows[t // 3][0] *= x[2]
        recent.append(rows[t // 2][-1])
    return sum(sum(row) ** 2 for row in rows)


@program
def arrays_in_a_dict(x, spare, n):
    parts = {}
    for t in range(n):
        if t % 3 not in parts:
            parts[t % 3] = x * (t + 1)
        parts[t % 3] *= np.cos(x)
    return sum((part**2).sum() for part in parts.values()) + x[0]


@program
def linear_recursion(x, spare, n):
    def descend(y, k):
        return y if k == 0 else np.sin(descend(y * x, k - 1)) * y

    return descend(x, n).sum()


@program
def branching_recursion(x, spare, n):
    def tree(a, k):
        if k < 2:
            return a * x[k]
        return np.sin(tree(a * x[2], k - 1)) * tree(a + x[3], k - 2)

    return tree(x[4], n)


@program
def recursion_in_loops(x, spare, n):
    def visit(y, k):
        total, child = y.sum(), 0
        for i in range(k // 2):
            total = np.sin(total) * visit(y[1:] * x[i] if len(y) > 2 else y, k - 2)
        while child * child < k - 2:
            y = np.cos(y * visit(y, child))
            child += 1
        return total + y[0]

    return visit(x, n)


@program
def mutual_recursion(x, spare, n):
    def even(y, k):
        return y if k <= 0 else odd(np.tanh(y @ weights), k - 1) * y

    def odd(y, k):
        return x if k <= 0 else even(np.cos(y), k - 1) + odd(y * y, k - 3)

    weights = np.outer(x, x[::-1]) / 4
    return even(x, n).sum()


@program
def recursion_in_place(x, spare, n):
    def mix(part, k):
        if len(part) < 2 or k == 0:
            part[0] = np.sin(part[0])
            return
        half = len(part) // 2
        mix(part[:half], k - 1)
        mix(part[half:], k - 1)
        part[:half] *= part[-half:]

    y = x * x
    mix(y, n)
    return (y**2).sum()


@program
def recursion_on_an_argument(x, spare, n):
    def fill(k):
        if k > 0:
            fill(k - 1)
            spare[k % 6] = np.sin(spare[k % 6 - 1] * x[k % 6])

    fill(n)
    return (spare * x).sum()


STATE = bw.Variable(np.zeros(6))


@program
def through_a_variable(x, spare, n):
    STATE.assign(spare)
    for _ in range(n):
        STATE.assign(np.sin(STATE * x))
    return (STATE * x).sum()
