"""The templates that random programs are made of.

A variable's first letter is its kind, and a kind has one type, so every program is well typed. In a template:

    $s         an expression of kind s
    $S, $S1    a variable of kind s; holes with the same number are the same variable
    $test      an expression from the table of that name
    $block     statements; in $loop, they may also `break` and `continue`
    $fresh1    a name that nothing else uses

Templates come in groups, and each program draws on only a few groups and kinds, which makes features meet far
more often than in a uniform mix. "exact" keeps floats whole and small, so that rounding cannot flip a branch.
"smooth" replaces it where the program is to be differentiated.
"""

# How a local variable of each kind starts. Every program has the arguments x (a vector) and j (an integer).
INITIAL_VALUES = {
    "s": ["x[0]", "x[1] - x[2]", "np.float64(2.0)"],  # float64 scalar
    "k": ["j", "j + 1", "np.int64(1)"],  # int64 scalar
    "n": ["0", "2", "int(j)"],  # Python int
    "p": ["1.0", "float(j)"],  # Python float
    "b": ["x[0] > 0", "j > 1"],  # NumPy bool
    "a": ["0", "0.0"],  # a Python number that may become a float64 scalar
    "v": ["x + 1", "x.copy()", "np.zeros(3)", "np.arange(3.0)"],  # vector of 3
    "f": ["x.astype(np.float32)", "np.ones(3, np.float32)"],  # float32 vector of 3
    "m": ["np.outer(x, x)", "np.zeros((3, 3))", "np.eye(3) + x"],  # 3 by 3 matrix
    "g": ["x[x > 0]", "np.zeros(0)", "x[:2] * 2"],  # vector of any length
    "l": ["[]", "[x[0]]", "[x[1], x[2]]"],  # list of scalars
    "r": ["[]", "[x * 2]", "[x + 1, x - 1]"],  # list of vectors
    "e": ["[]", "[(0, x[0])]"],  # list of (int, scalar) pairs
    "t": ["()", "(x[0],)", "(x[2], x[1])"],  # tuple of scalars
    "d": ["{}", "{'a': x[0]}", "{'b': x[1], 'a': x[2]}"],  # dict of scalars
    "o": ["Box(x[0], 0, x * 2)"],  # plain object
    "c": ["Record(x[1], 1, x + 2)"],  # dataclass
    "q": ["None", "x[2]"],  # scalar or None
    "z": ["None", "x - 1"],  # vector or None
    "w": ["'start'"],  # string
    "h": ["[]", "[[x[0]], []]", "[[x[1]] * 2] * 2"],  # list of lists of scalars
    "y": ["None", "{'s': x[0], 'v': x + 3}"],  # dict of a scalar and a vector, or None
    "j": ["250", "0", "True", "np.uint8(j)"],  # Python int or bool, or uint8
    "x": ["0", "0.1", "np.inf", "2**60 + 1", "np.float32(x[0])"],  # Python number, or float32
    "i": ["[]"],  # list that a loop has filtered
    "u": [],  # scalar that starts unbound
}
BASIC_KINDS = "skn"
OUTSIDE_KINDS = "sknvmgldoc"  # These may also be arguments or globals.

EXPRESSIONS = {
    "s": {
        "basic": [
            "($s + $s)", "($s - $s)", "(-$s)", "($s + $n)", "($s if $test else $s)", "($S + $A)", "($S - $P)",
            "$v[$index]", "$v.sum()", "$M[$index, $index]", "$g.sum()", "$O.s", "$C.s", "x[$index]",
            "($S if $Q1 is None else $Q1)", "($S if $Z1 is None else $Z1[1])",
            "($L1[-1] if $L1 else $s)", "sum($L, $S)", "sum($T, $S)", "($T1[0] if len($T1) > 0 else $s)",
            "$D.get($key, $s)", "($D1['b'] if 'b' in $D1 else $s)", "sum($D.values(), $S)",
            "($R1[-1][$index] if $R1 else $S)", "($E1[0][1] if $E1 else $S)", "np.sum(np.array($L))",
        ],
        "exact": [
            "($s * $s % 7)", "($s * $k % 5)", "abs($s)", "max($s, $s)", "min($s, $s)", "($s or $s)",
            "($s and $s)", "$v.max()", "($v @ $v % 7)", "np.float64($F[$index])",
        ],
        "smooth": [
            "np.tanh($s * $s)", "np.sin($s)", "($s * 0.7)", "np.cos($v @ $v)", "($s / (2 + $S1 * $S1))",
            "np.sin(abs(np.exp(1j * $s) + 3))", "special.erfc($s)",
        ],
        "comprehensions": [
            "sum(($S1 + $s for $S1 in $v), $S)", "sum([$S1 for $S1 in $g if $test], $S)",
            "sum(($s for $N in $range), $S)", "max([$S] + [$S1 - 1 for $S1 in $L])",
            "sum(($S1 - $S2 for $S1, $S2 in zip($v, $g)), $S)", "next(($S1 for $S1 in $v if $test), $S)",
        ],
        "errors": [
            "$L[$index]", "$T[$index]", "$D[$key]", "($Q + $S)", "$Z[0]", "$U", "$g[$index]", "$g.max()",
        ],
        "builtins": [
            "sorted([$s, $s, $s])[1]", "(sorted($L) + [$S])[0]", "max($L, default=$S)",
            "min($T, key=abs, default=$S)", "sum(map(abs, $L), $S)", "sum(filter(lambda $S1: $test, $v), $S)",
            "sum($D.values(), $S)", "sum(walk($v, $S), $S)", "descend($s, 2)",
            "Pair($s, $v).first", "($s, $s)[$K % 2]", "[$s, $s][int($K > 1)]",
            "sum(($S1 * $N1 for $N1, $S1 in enumerate($D.values())), $S)", "next(iter($v))",
            "getattr($O, 'extra', $S)", "sum(($S1 - $S2 for $S1, $S2 in zip($L, $T)), $S)",
            "{0: $s, 1: $s}.get($n, $S)", "np.array($s)[()]",
        ],
        "nests": [
            "sum($O.items, $S)", "sum((sum($fresh1) for $fresh1 in $H), $S)",
            "($H1[0][0] if $H1 and $H1[0] else $S)", "($Y1['s'] if $Y1 else $S)",
            "($S if $Y1 is None else $Y1['v'][$index])",
        ],
        "dtypes": [
            "((($s + 1j * $s) * complex($n, 1)).real % 7)", "(($v + 1j * $v).conj() * 2j).sum().imag",
            "np.float64((complex($s, $k) - $n).imag)", "np.float64(np.float16($s % 7) * 2)",
            "np.array([($k % 5, $s, $v)], PARTICLE)[0]['v'][$index]",
        ],
        "calls": ["$call", "$call", "(lambda $S1: $S1 + $s)($s)"],
    },
    "k": {
        "basic": ["(($k + $k) % 5)", "($K + 1)", "($K - $n)", "($k * $k % 4)", "($k if $test else $k)"],
        "exact": ["$v.argmax()", "($v > 0).sum()", "np.int64($s % 4)", "($k // 2)"],
    },
    "n": {
        "basic": [
            "0", "1", "3", "($N + 1)", "(($n + $n) % 5)", "($n * $n % 7)", "int($k)", "($n if $test else $n)",
            "len($L)", "len($R)", "len($T)", "len($D)", "len($g)", "$g.shape[0]", "$O.n", "$C.n",
            "min($n, $n)", "($n or $n)", "$k.item()",
        ],
        "exact": ["int($s % 5)", "round($p)", "int($B)"],
        "comprehensions": ["sum(1 for $S in $g if $test)", "len([$N1 for $N1 in $range if $test])"],
        "errors": ["(6 // $n)", "($n % $n)"],
    },
    "p": {
        "basic": ["2.0", "($P + $n)", "float($k)", "($p if $test else $p)", "($p * $p % 5)"],
        "exact": ["float($s)", "$s.item()"],
        "errors": ["(4.0 // $p)"],
    },
    "b": {
        "basic": ["($s > $s + 0.37)", "($k == $n)", "(~$b)", "($b & $b)", "($b or $b)", "($v > 0.37).any()"],
    },
    "v": {
        "basic": [
            "($v + $v)", "($v - $s)", "$v.copy()", "np.array([$s, $s, $s])", "np.zeros(3)", "($v + $n)",
            "np.where($v > 0.37, $v, $s)", "$m.sum(axis=0)", "np.roll($v, 1)", "np.full(3, $s)", "(x + $s)",
        ],
        "exact": [
            "($v * $v % 5)", "($m @ $v % 7)", "np.maximum($v, $s)", "np.sort($v)", "($F + $V)",
            "($V.view(np.int64) | 0).view(np.float64)",
        ],
        "smooth": ["np.tanh($v * $v)", "np.sin($m @ $v)", "($v * np.cos($s))", "np.fft.ifft($v).imag"],
        "aliases": [
            "$V[::-1]", "$M[$index]", "$M[:, $index]", "$M.T[$index]", "$M.reshape(-1)[2:5]",
            "($v if $test else $v)", "$V[:]", "np.asarray($V)", "$O.v", "$C.v",
            "($V if $Z1 is None else $Z1)", "($R1[-1] if $R1 else $V)", "$V.reshape(3, 1)[:, 0]",
            "$V.view()", "np.require($V, requirements='C')",
        ],
        "comprehensions": ["np.array([$S1 + $s for $S1 in $v])", "np.stack([$V1.sum() for $V1 in $m])"],
        "errors": ["$R[$index]", "($V + $g)", "np.stack($R).sum(axis=0)"],
    },
    "f": {"basic": ["($F + $n)", "($F * $p % 3)", "($f if $test else $f)", "($v % 9).astype(np.float32)"]},
    "m": {
        "basic": ["($m + $v)", "$m.copy()", "np.stack([$v, $v, $v])", "($m - $s)"],
        "exact": ["($m @ $m % 5)"],
        "smooth": ["np.tanh($m @ $m)"],
        "aliases": ["$M.T", "$M[::-1]", "($m if $test else $m)", "$M.reshape(9).reshape(3, 3)"],
    },
    "g": {
        "basic": [
            "$V1[$V1 > 0.37]", "$G1[$G1 < $s + 0.37]", "np.append($G, $s)", "np.concatenate([$G, $v])",
            "($g + $s)", "$v[:$index].copy()", "np.zeros($n % 4)", "np.array($L)", "($g if $test else $g)",
        ],
        "aliases": ["$G[1:]", "$V[:$index]", "$G[::-1]", "$V[$index:]"],
    },
    "j": {
        "basic": [
            "200", "3", "False", "np.uint8($k % 5 + 100)", "($j * 3 % 251)", "(($j + $j + 0) % 251)",
            "($j if $test else $j)", "($J or $j)", "max($j, $j)", "($J // 2 + $n % 3)",
        ],
    },
    "x": {
        "basic": [
            "0.5", "0.1", "1", "16777217.0", "np.float32($s)", "($X + $n)", "($X + np.float32(0.3))",
            "(2**60 + $n)", "($x if $test else $x)", "min($x, $x)", "($X / 3)", "(-$X)", "float($s)",
        ],
    },
    "index": {"basic": ["0", "1", "-1", "$N % 3", "$K % 3"], "errors": ["$K", "$N"]},
    "key": {"basic": ["'a'", "'b'", "'c'"]},
    "test": {
        "basic": [
            "$s > 0.37", "$S < $s + 0.37", "$k > 1", "$K % 2 == 0", "$n < 2", "$N % 2", "$K", "j > $n",
            "x[1] > 0", "($test and $test)", "($test or $test)", "not $test", "0 < $k < 3", "FIXED",
            "not FIXED", "$b", "$P > 1.5", "$Q is None", "$Q is not None", "$Z is None", "$L", "len($L) > 1",
            "not $R", "len($T) == 1", "$key in $D", "$key not in $D", "$W == 'start'",
            "$W in ('low', 'high')", "$g.size", "$O.q is None", "$A > 0.37", "$n in (1, 3)",
            "$J * 2 > 255", "$X > 0.1", "$X == $x",
        ],
        "exact": ["$s == $s", "$S", "$Q", "$s in $L"],
        "builtins": [
            "$L == $L", "$T < $T", "hasattr($O, 'extra')", "isinstance($Q, float)", "$W.startswith('l')",
            "($n, $k) == (1, 1)", "$n in $range", "$D",
        ],
        "comprehensions": ["any($S1 > 1.37 for $S1 in $v)", "all($test for $N in $range)"],
    },
    "range": {
        "basic": [
            "range(2)", "range(3)", "range(j)", "range($k % 4)", "range($n % 3)", "range(1, $K % 5, 2)",
            "range($K % 3, -1, -1)", "reversed(range(j))", "range(0)",
        ],
    },
}  # fmt: skip

SIMPLE_STATEMENTS = {
    "basic": [
        "$S = $s", "$S = $s", "$S += $s", "$K = $k", "$K += 1", "$N = $n", "$N += 1", "$P = $p", "$B = $b",
        "$A += $s", "$A = $A + $s", "$V = $v", "$V = $v", "$F = $f", "$M = $m", "$G = $g",
        "$G1 = np.append($G1, $s)", "$S1, $S2 = $S2, $s", "$Q = $s", "$Q = None", "$Q = $Q",
        "$Q = $s if $test else None", "$Z = $v", "$Z = None", "$Z1 = $v if $Z1 is None else $Z1 + $v",
        "$W = 'low'", "$W = 'high' if $test else $W", "$U = $s", "$L.append($s)", "$L.append($s)",
        "$L = [$s]", "$L = $L + [$s]", "$L += [$s, $s]", "$L = $L[1:]", "$L = $L[-2:]", "$L = $L[::-1]",
        "$L = list($L)", "$L.extend([$s])", "$L.insert(0, $s)", "$L.clear()", "$L.reverse()",
        "if $L1:\n    $S = $L1.pop()", "if $L1:\n    $L1.pop(0)", "if $L1:\n    $L1[-1] += $s",
        "if len($L1) > 1:\n    del $L1[1]", "$L = list($g)", "$L = list($T)", "$R.append($v + 1)",
        "$R.append($V.copy())", "if $R1:\n    $V = $R1.pop()", "$R = $R[:2]",
        "if $R1:\n    $V = np.stack($R1).sum(axis=0)", "if $R1:\n    $G = np.concatenate($R1)",
        "$E.append(($n, $s))", "if $E1:\n    $N, $S = $E1.pop()", "$T += ($s,)", "$T = $T + ($s,)",
        "$T = ($s, $s)", "$T = $T[:1]", "$T = (*$T, $s)", "$T = ()", "$D[$key] = $s", "$D[$key] = $s",
        "$D.pop($key, None)", "$S = $D.setdefault($key, $s)", "$D = dict($D)", "$D = {**$D, $key: $s}",
        "$D.update(c=$s)", "$D = {$key: $s}", "$Q = $D.get($key)", "$O.s = $s", "$O.s += $s", "$O.n += 1",
        "$O.v = $v", "$O.q = $s", "$O.q = None", "$O.bump($s)", "$O = Box($s, $n, $v)", "$C.s = $s",
        "$C.n += 1", "$C.v = $v", "$C = Record($s, $n, $v)", "$C.q = $Q",
        "$C = dataclasses.replace($C, s=$s)",
        "$J = $j", "$J = $j", "$X = $x", "$X = $x",
        "$N = int($J * 4) % 7", "$N = int((np.array([$J, $J]) * 3)[0]) % 7", "$N = int(isinstance($J, int))",
        "$I = [x[$fresh1] for $fresh1 in range(3) if x[$fresh1] > $S]",
        "$I = list(filter(lambda $fresh1: $fresh1 > 0.37, list($V + x)))",
        "$I1 = []\nfor $fresh1 in list($V - x):\n    if $fresh1 > 0.37:\n        $I1.append($fresh1)",
        "$I = list(itertools.takewhile(lambda $fresh1: $fresh1 < 2.37, tuple($V + x)))",
    ],
    "draws": [
        "$K = NEW.integers(-1, 4)", "$N = OLD.randint(3)", "$N = PYTHONS.randrange($N % 3 + 1)",
        "$S += NEW.choice($v)", "$S = np.floor(OLD.normal($s, 2))", "$B = np.bool_(PYTHONS.gauss(0, 1) > 0)",
        "$V = NEW.integers(3, size=3) + $v", "$V = OLD.permutation($v)", "NEW.shuffle($V)", "OLD.randn()",
        "$G = np.floor(NEW.random($K % 3) * 4)", "PYTHONS.shuffle($L)",
        "if $L1:\n    $S = PYTHONS.choice($L1)",
        "$K = NEW.integers(0, $k)", "$N = OLD.poisson($S % 3)", "$S += NEW.dirichlet([1, 1]).argmax()",
    ],
    "crowds": [  # b9 is a global list of so many objects that they are picked by position.
        "b9[$n % 12].s += $s", "b9[$k % 12].bump($s)", "$S = b9[$k].s", "$N = b9[$n % 12].n",
        "$O = b9[$k % 12]", "$S = max(b9, key=lambda $fresh1: $fresh1.s).s",
        "b9[$k % 12].q = $Q", "$Q = b9[$n % 12].q", "b9[$k % 12].v[$index] = $s", "$V = b9[$k % 12].v",
        "b9[$k % 12].v = $v", "b9[3].n += 1", "$S = b9[1].s", "$N = int(b9[$k % 12] is $O)",
        "b9[$k % 12].items.append($s)", "$S = sum($fresh1.s for $fresh1 in b9)",
        "$fresh1, $fresh2 = b9[$k % 12], b9[$n % 12]\n$fresh1.n += 1\n$fresh2.n -= $fresh1.n",
    ],
    "masks": [
        "$N = ($N1 * 0x2545F4914F6CDD1D ^ $N1 << 70) & 7", "$N = ($N1 | $N1 << 62) % 4",
        "$N = (($n - 5) * 6364136223846793005 + 1442695040888963407) % 2**32 % 5",
        "$N = (-$N1 * 2**62 * 3 - $N1 & 2**63 - 1) >> 60",
    ],
    "writes": [
        "$V[$index] = $s", "$V[$index] += $s", "$V += $v", "$V -= $s", "$V[:] = $v", "$V1[1:] = $V1[:-1]",
        "$V1[$V1 > 0.37] = $s", "np.add($v, $s, out=$V)", "$V.fill($s)", "$V[[0, 2]] = $s", "$M[$index] = $v",
        "$M[$index, $index] = $s", "$M[:, $index] += $v", "$M += $s", "$M[$index][$index] = $s", "$G += $s",
        "$G[:1] = $s", "$O.v[$index] = $s", "$C.v += $v", "$F += $n", "if $Z1 is not None:\n    $Z1[0] = $s",
        "if $R1:\n    $R1[0][$index] = $s", "$V1[0], $V1[1] = $V1[1], $V1[0]",
        "$M.flat[$index] = $s", "$M.flat[::4] += $v", "np.putmask($V, $v > 0.37, $s)",
    ],
    "compiled": [
        "np.lib.stride_tricks.sliding_window_view($V, 2, writeable=True)[1, 0] = $s",
        "ndimage.maximum_filter1d($V, 2, output=$V)", "$V = ndimage.minimum_filter1d($v, 2)",
        "ndimage.maximum_filter1d($v, 3, output=$M[$index])", "$V = blas.daxpy($v, $V)",
        "$V = np.rint(np.fft.irfft(np.fft.rfft($v), 3))", "np.negative(special.round($v), out=$V)",
        "$S = special.binom(4, $s % 3)", "$G = ndimage.minimum_filter1d($g, 2)", "blas.dscal(-1.0, $V)",
    ],
    "aliases": [
        "$V1, $V2 = $V2, $V1", "$V = $V", "$M1, $M2 = $M2, $M1", "$R.append($V)", "$Z = $V", "$V = $v",
    ],
    "builtins": [
        "$L = sorted($L)", "$L[:] = $L", "$S, *$L = [$s, *$L]", "*$L, $S = (*$T, $s)", "$L = [$s] * ($n % 3)",
        "$T = tuple($L[:3])", "$L = list(reversed($L))", "$L = $v.tolist() and $L", "$S, $S, $S = $v",
        "$S, $V = Pair($s, $v)", "$O.extra = $s", "$W = f'n{$N}'", "$W = $W[:3] + 'x'", "$D = $D | $D",
        "$D.update($D)", "$D.clear()", "$L = list($D.values())", "$L = copy.copy($L)",
        "$C = copy.deepcopy($C)", "$L.sort()", "$L.insert($n, $s)", "$L = $L[$index:]",
        "$K, $K = divmod($k, 3)", "$fresh1 = ($S1 + $s for $S1 in $v)\n$S = $s\n$S = sum($fresh1, $S)",
        "$fresh1 = iter($v)\n$S = next($fresh1)\n$S = sum($fresh1, $S)",
        "$fresh1 = np.array($s)\n$fresh2 = $fresh1 if $K else np.array($s)\n$fresh2 += 1\n$S = $fresh1[()]",
    ],
    "nests": [
        "$O.items.append($s)", "$O.items = []", "$O.items = [$s]", "if $O1.items:\n    $S = $O1.items.pop()",
        "$L = $O.items[-2:]", "$H.append([$s])", "$H = [[$s], [$s, $s]]", "if $H1:\n    $H1[0].append($s)",
        "if $H1:\n    $L = list($H1.pop())", "$Y = {'s': $s, 'v': $v}", "$Y = None",
        "$Y1 = $Y1 and dict($Y1)", "if $Y1:\n    $Y1['s'] += $s",
        "if $Y1 is not None:\n    $Y1['v'][$index] = $s", "if $Y1:\n    $V = $Y1['v']",
    ],
    "tables": [
        "$fresh1 = {}\nfor $S1 in $g:\n    $fresh1[int($S1 > $s), $n] = $S1\n"
        "$L = list($fresh1.values())",
        "$fresh1 = {$n: $s, $n: $s}\nif $test:\n    $fresh1.pop($n, None)\n$S = $fresh1.get($n, $S)",
        "$fresh1 = {$n, $n}\nfor $N1 in $range:\n    $fresh1 ^= {$N1 % 3, $n}\n$N = next(iter($fresh1), 0)",
        "$fresh1 = {}\nfor $S1 in $g:\n    $fresh1.setdefault($S1 > $s, []).append($S1)\n"
        "$H = list($fresh1.values())",
        "heapq.heappush($L, $s)", "if $L1:\n    $S = heapq.heappop($L1)", "heapq.heappush($E, ($n, $s))",
        "bisect.insort($L, $s)", "if $H1:\n    $H1[$n % len($H1)].append($s)",
        "if $H1:\n    $H1.append($H1[0])", "if $H1:\n    $L = $H1[-1]", "$H.append($L)",
    ],
    "resuming": [
        "$fresh1 = iter($g)\n$N = int(any($S1 > 0.37 for $S1 in $fresh1))\n$L = list($fresh1)",
        "$fresh1 = iter(tuple($L))\n$N = int($s in $fresh1)\n$S = next($fresh1, $s)",
        "$fresh1 = iter($v)\nif $test:\n    next($fresh1)\n$S = sum($fresh1, $S)",
        "$fresh1 = reversed($v)\n$N = int(all($S1 > 0.37 for $S1 in $fresh1))\n$S = sum($fresh1, $S)",
        "$fresh1 = iter($v)\n$L = list(itertools.islice($fresh1, 2))\n$S = next($fresh1)",
    ],
    "dtypes": [
        "$fresh1 = $v + 1j * $v\n$V = $fresh1.real\n$V = $fresh1.imag",
        "$fresh1 = np.zeros(3, PARTICLE)\n$fresh1['s'] = $v\n$V = $fresh1['s']\n$V = $fresh1[$index]['v']",
        "$fresh1 = np.ones(3, PARTICLE)\n$fresh1[$index] = (1, $s, $v)\n$M = $fresh1['v']",
        "$fresh1 = $n if $test else complex($s, 1)\n$S = np.float64(($fresh1 * 2).real + $fresh1.imag)",
        "$V = ($v % 7).astype(np.float16).cumsum().astype(float)",
    ],
    "shared": ["$L = $L", "$D = $D", "$O = $O", "$L1, $L2 = $L2, $L1", "$C = $C"],
    "comprehensions": [
        "$L = [$s for $N in $range]", "$L = [$S1 + $s for $S1 in $L if $test]",
        "$R = [$V1 + $s for $V1 in $m]", "$L = [$s for $N in $range for $S in $v if $test]",
        "$T = tuple($S1 + 1 for $S1 in $T)", "$D = {$fresh1: $S1 + $s for $fresh1, $S1 in $D.items()}",
        "$E = [($N1, $S1) for $N1, $S1 in enumerate($g)]",
    ],
    "errors": [
        "assert $test", "assert $test, 'broken'", "if $test:\n    raise ValueError('bad')",
        "if $test:\n    raise Failure(f'got {$K} and {$N}')", "$S = $L.pop()", "del $D[$key]", "$S = $U",
        "del $U", "$S, $S = $T", "$L[$index] = $s", "$S = $D.pop($key)",
    ],
    "prints": [
        "print($n, $k)", "print('at', $s + 0.0)", "print(f'{$N}: {$S + 0.0:.1f}', $W)",
        "print(len($L), $Q is None)", "print([$J, $X])", "log.warning('at %s, %d', $s + 0.0, $n)",
        "log.debug('off %s', $s)", "sys.stdout.write(f'{$K}\\n')",
        "try:\n    os.stat('.' if $test else '')\nexcept OSError:\n    $S = $s",
    ],
    "calls": ["$call", "$S = $call"],
}  # fmt: skip

COMPOUND_STATEMENTS = {
    "basic": [
        "if $test:\n    $block",
        "if $test:\n    $block",
        "if $test:\n    $block\nelse:\n    $block",
        "if $test:\n    $block\nelse:\n    $block",
        "if ($S := $s) > 0.37:\n    $block",
        "if $test:\n    $block\nelif $test:\n    $block\nelse:\n    $block",
    ],
    "loops": [
        "for $N in $range:\n    $loop",
        "for $fresh in $range:\n    $loop",
        "for $N in $range:\n    $loop\nelse:\n    $block",
        "$fresh1 = 0\nwhile $fresh1 < 3 and $test:\n    $fresh1 += 1\n    $loop",
        "$fresh1 = j\nwhile $fresh1 > 0:\n    $fresh1 -= 1\n    $loop\nelse:\n    $block",
        "$fresh1 = 0\nwhile True:\n    $fresh1 += 1\n    if $fresh1 > j:\n        break\n    $loop",
    ],
    "long": ["for $N in range(70):\n    $loop"],
    "iteration": [
        "for $S in $v:\n    $loop",
        "for $S in $g[:4]:\n    $loop\nelse:\n    $block",
        "for $V in $m:\n    $loop",
        "for $N, $S in enumerate($g[:3]):\n    $loop",
        "for $S, $V in zip($v, $m):\n    $loop",
        "for $N, $S in zip($range, reversed($v)):\n    $loop",
        "for $S in $L[:3]:\n    $loop",
        "for $S in reversed($L[:3]):\n    $loop",
        "for $S in $L1:\n    if len($L1) > 5:\n        break\n    $loop",
        "for $V in $R[:3]:\n    $loop",
        "for $N, $S in $E[:3]:\n    $loop",
        "for $S in $T[:3]:\n    $loop",
        "for $S in list($D.values()):\n    $loop",
        "for $fresh, $S in $D.items():\n    $loop",
        "for $fresh1 in $D1:\n    $D1[$fresh1] += $s\n    $loop",
        "for $S, $S in zip($L[:3], $T):\n    $loop",
        "for $N, $S in enumerate($L[:3], 1):\n    $loop",
        "for $S in ($S1 + 1 for $S1 in $v if $test):\n    $loop",
        "for $S in walk($v, $s):\n    $loop",
        "for $S in ($s, $s):\n    $loop",
    ],
    "resuming": [
        "$fresh1 = iter($g[:4])\nfor $S in $fresh1:\n    $loop\n$L = list($fresh1)",
        "$fresh1 = iter($v)\nfor $S in $fresh1:\n    if $test:\n        next($fresh1, None)\n    $loop",
        "$fresh1 = enumerate($v)\nfor $N, $S in $fresh1:\n    $loop\nfor $N, $S in $fresh1:\n    $loop",
    ],
    "dtypes": [
        "$fresh1 = 0\nfor $fresh2 in $range:\n    $fresh1 = $fresh1 * 1j + $s\n    $loop\n$S += $fresh1.imag",
        "$fresh1 = 0j\nfor $fresh2 in $g[:3]:\n    $fresh1 += $fresh2 + 1j\n    $loop\n$S += $fresh1.real",
        "$fresh1 = np.ones(3, PARTICLE)\nfor $fresh2 in $fresh1:\n    $fresh2['s'] += $s\n    $loop\n"
        "$G = $fresh1[$fresh1['s'] > 0.37]['s']",
    ],
    "cleanup": [
        "try:\n    $block\nfinally:\n    $S = $s", "with Scope($O):\n    $block",
        "with Scope(Box($S, 0, x)):\n    $block", "$S = $s * SETTINGS.scale",
        "with scaled(SETTINGS.scale % 3 + 1):\n    $block\n    $S = $s * SETTINGS.scale",
        "with warnings.catch_warnings(action='ignore'):\n    $block\n    warnings.warn('unseen')",
    ],
    "handlers": [
        "try:\n    $block\nexcept (ValueError, Failure):\n    $block",
        "try:\n    $block\nexcept LookupError:\n    $block\nelse:\n    $block",
        "try:\n    $S = $v[np.array([$n])].max()\n    $block\nexcept IndexError:\n    $block",
        "try:\n    $block\n    $S = $v[$v > $s].min()\nexcept ValueError:\n    $block",
    ],
    "match": [
        "match $n:\n    case 0:\n        $block\n    case 1 | 2 if $test:\n        $block",
        "match $n:\n    case 1:\n        $block\n    case _:\n        $block",
    ],
}  # fmt: skip

# What a helper that calls itself may pass for a parameter of each kind, besides a variable of that kind.
DERIVED_ARGUMENTS = {
    "s": ["{0} + 1", "-{0}"], "k": ["({0} + 1) % 5"], "n": ["({0} + 1) % 5", "0"], "a": ["{0} + x[0]"],
    "v": ["{0}[::-1]", "{0} + 1"], "m": ["{0}.T", "{0}.copy()"], "g": ["{0}[1:]", "{0}[::2]", "{0} + 1"],
    "l": ["{0}[1:]", "[*{0}, x[0]]"], "r": ["{0}[:2]"], "t": ["(*{0}, x[1])"], "d": ["dict({0})"],
    "q": ["None"], "z": ["None"],
}  # fmt: skip

# The chance that a program draws on each group.
GROUP_CHANCES = {
    "loops": 0.6, "long": 0.05, "iteration": 0.35, "exits": 0.5, "writes": 0.5, "aliases": 0.4, "shared": 0.1,
    "comprehensions": 0.2, "errors": 0.25, "prints": 0.12, "calls": 0.2, "cleanup": 0.12, "handlers": 0.06,
    "match": 0.05, "outside": 0.4, "builtins": 0.2, "nests": 0.25, "resuming": 0.15, "recursion": 0.5,
    "dtypes": 0.15, "tables": 0.15,
}  # fmt: skip
NEVER_SMOOTH = {
    "crowds",
    "masks",
    "compiled",
    "draws",
    "dtypes",
    "recursion",
    "errors",
    "prints",
    "handlers",
    "outside",
    "shared",
    "long",
    "builtins",
    "nests",
    "resuming",
}
