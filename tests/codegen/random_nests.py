"""Random loop nests over elements and slices, and arguments that try their checks."""

import importlib.util
import random

import numpy as np

PARAMETERS = "a, b, p, q, small, whole, n"
VECTORS = ["a", "b", "own"]
MATRICES = ["p", "q", "grid"]
OPENING = [
    "own, grid, state = b.copy(), q.copy(), np.ones(3)",
    "total, count, hits = 0.5, 0, 0",
]
CLOSING = "return own, grid, state, total, count, hits"


class Writer:
    """Writes one function. Half of its nests are tame, so that lanes and threads get their turn."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.counters, self.temporaries = [], [], []
        self.is_tame = False
        self.targets = []

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def chance(self, probability):
        return self.random.random() < probability

    def source_of(self, names):
        return self.pick(*([name for name in names if name not in self.targets] if self.is_tame else names))

    def index(self):
        i, j = self.pick(*self.counters), self.pick(*self.counters)
        if self.chance(0.9 if self.is_tame else 0.5):
            return self.pick(i, i, i, f"{i} + 1", f"-{i}", "2")
        return self.pick(
            f"{i} - 1", f"({i} + {j}) % 7", f"whole[{i}]", f"{i} // 2", f"n - {i}", "n", "-1", f"2 * {i}"
        )

    def bounds(self):
        i = self.pick(*self.counters)
        return self.pick(
            f":{i}", f":{i}", f"{i}:", f"{i}:{i} + 3", "1:-1", "2:7", f"{i}::-1", f":{i}:2", "n:", f"-{i}:"
        )

    def element(self):
        return self.pick(
            lambda: f"{self.source_of(VECTORS)}[{self.index()}]",
            lambda: f"{self.source_of(MATRICES)}[{self.index()}, {self.index()}]",
            lambda: f"float({self.pick('small', 'whole')}[{self.index()}])",
        )

    def vector(self, bounds):
        return self.pick(
            lambda: f"{self.source_of(VECTORS)}[:len(p)][{bounds}]",
            lambda: f"{self.source_of(MATRICES)}[{bounds}, {self.index()}]",
            lambda: f"{self.source_of(MATRICES)}[{self.index()}, :len(p)][{bounds}]",
            lambda: f"({self.vector(bounds)} * {self.element()} - {self.vector(bounds)})",
            lambda: f"a[whole[:len(p)][{bounds}]]",
        )

    def reduction(self):
        bounds, i = self.bounds(), self.pick(*self.counters)
        other = bounds if self.chance(0.9) else self.bounds()
        return self.pick(
            lambda: f"({self.vector(bounds)} @ {self.vector(other)})",
            lambda: f"{self.vector(bounds)}.{self.pick('sum', 'sum', 'max', 'argmin')}()",
            lambda: f"({self.vector(bounds)} > 0).sum()",
            lambda: f"({self.source_of(MATRICES)}[{i}:{i} + 2, 1:6]{self.pick('', ' * 0.1')}).sum()",
            lambda: f"np.linalg.norm({self.source_of(MATRICES)}[{i}, :3] - a[:3])",
        )

    def number(self, depth=2):
        if depth == 0:
            return self.pick(self.element, self.element, "0.25", *self.counters[-1:], *self.temporaries)
        x, y = self.number(depth - 1), self.number(depth - 1)
        return self.pick(
            f"({x} + {y})",
            f"({x} - {y})",
            f"({x} * 0.5 + {y})",
            f"max(float({x}), float({y}))",
            lambda: f"(float({x}) if {self.test()} else float({y}))",
            f"math.sqrt({self.pick('abs', 'abs', 'abs', '2.9 + ')}({x}))",
            f"math.{self.pick('tanh', 'sin', 'erfc')}({x})",
            f"(float({x}) / (float({y}) + {self.pick('9.1', '9.1', '2.75')}))",
            f"abs(complex({x}, {y}) * 1j + 1)",
            self.reduction if self.chance(0.4) else x,
        )

    def test(self):
        i = self.pick(*self.counters)
        return self.pick(
            lambda: f"{self.element()} > 0.3",
            lambda: f"{self.element()} < {self.element()}",
            f"{i} % 3 == 0",
            f"0 < {i} < n",
            f"whole[{i}] & 1",
        )

    def write(self, line):
        self.lines.append("    " * self.depth + line)

    def block(self, header, statements):
        self.write(header)
        self.depth += 1
        temporaries = len(self.temporaries)
        for _ in range(statements):
            self.statement()
        del self.temporaries[temporaries:]
        self.depth -= 1

    def assignment(self):
        target = self.pick(*self.targets) if self.is_tame else self.pick(*VECTORS, *MATRICES)
        indices = self.counters[:2] if self.is_tame else [self.index(), self.index()]
        if self.is_tame and self.chance(0.3):
            indices = indices[::-1]
        sign = self.pick("=", "=", "+=")
        if self.chance(0.2):
            bounds = self.bounds()
            place = f"[:len(p)][{bounds}]" if target in VECTORS else f"[{bounds}, {indices[0]}]"
            self.write(
                f"{target}{place} {sign} 0.5 * {self.vector(bounds if self.chance(0.9) else self.bounds())}"
            )
        else:
            place = indices[0] if target in VECTORS else f"{indices[0]}, {indices[-1]}"
            self.write(f"{target}[{place}] {sign} 0.5 * {self.number()}")

    def temporary(self):
        name = f"x{len(self.lines)}"
        self.write(f"{name} = float({self.number()})")
        if self.chance(0.4):
            self.write(f"while 1 < abs({name}) < 1e6:")
            self.write(f"    {name} = {name} * 0.75 - 0.125")
        self.temporaries.append(name)

    def branch(self):
        self.block(f"if {self.test()}:", 1)
        if self.chance(0.5):
            self.block("else:", 1)

    def carry(self):
        i = self.pick(*self.counters)
        self.write(
            self.pick(
                lambda: f"total = total * 0.5 + float({self.number()})",
                lambda: f"if {self.test()}: hits += 1",
                lambda: f"if {self.test()}: hits += 1",
                f"count += int(whole[{i}]) // {self.pick('3', f'({i} - n)')}",
                f"count = count * {self.pick(1, 1, 1, 1, 3)} + {i}",
                f"state = state * 0.5 + p[{i}, :3]",
                f"state[{i} % 3] += a[{i}]",
                f"small[{i}] = small[{i}] * 2 - small[{self.index()}]",
                f"whole[{i}] = (whole[{i}] + {i}) % 11",
            )
        )

    def statement(self):
        choices = [self.assignment] * 4 + [self.temporary]
        if self.depth < 4:
            choices += [self.branch] + [self.loop] * (3 if len(self.counters) < 2 else 0)
        if not self.is_tame or self.chance(0.3):
            choices += [self.carry] * 2
        if not self.is_tame:
            choices.append(lambda: self.write(f"if {self.test()}: {self.pick('break', 'continue')}"))
        self.pick(*choices)

    def loop(self):
        ranges = ["len(p) - 1", "len(p) - 1", "1, len(p) - 1", "n", "len(p) - 2, -1, -1", "1, n, 3"]
        if self.counters:
            ranges += [self.counters[0], f"{self.counters[0]} + 1, len(p) - 1", f"whole[{self.counters[0]}]"]
        if not self.is_tame:
            ranges += ["-3, n", "len(p)"]
        self.counters.append("ijk"[len(self.counters)])
        self.block(f"for {self.counters[-1]} in range({self.pick(*ranges)}):", self.random.randint(1, 3))
        self.counters.pop()

    def function(self):
        self.depth = 1
        for line in OPENING:
            self.write(line)
        for _ in range(2):
            self.is_tame = self.chance(0.6)
            self.targets = [self.pick(*VECTORS), *[self.pick(*MATRICES)] * 2]
            self.loop()
        self.write(CLOSING)
        return "\n".join(["import math", "import numpy as np", f"def nest({PARAMETERS}):", *self.lines, ""])


def load(source, path):
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.nest


LAYOUTS = ["plain", "long", "empty", "overlapping", "strided", "read-only", "stray index"]


def arguments(layout, size=53):
    """Make them anew, since a copy would lose their layouts. Quarters keep most arithmetic exact."""
    rng = np.random.default_rng(size)
    a, b, p, q = (rng.integers(-12, 13, shape) / 4 for shape in (2 * size, 2 * size, *[(size, size + 2)] * 2))
    whole = rng.integers(-size // 2, size - 1, 2 * size).astype(np.int32)
    small = (a / 2).astype(np.float32)
    n = {"long": size + 9, "empty": 0}.get(layout, size - 4)
    if layout == "overlapping":
        a, b, q = p.reshape(-1)[: 2 * size], p.reshape(-1)[1 : 2 * size + 1], p
    elif layout == "strided":
        a, p = a[::-1], np.asfortranarray(p)
    elif layout == "read-only":
        a.flags.writeable = q.flags.writeable = False
    elif layout == "stray index":
        whole[size - 9] = 5 * size
    return a, b, p, q, small, whole, np.int64(n)
