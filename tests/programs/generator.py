"""Writes a random, well-typed, terminating program from a seed. The templates are in grammar.py."""

import functools
import itertools
import random
import re
import textwrap

import grammar

HOLE = re.compile(r"\$([A-Za-z]+)(\d?)")
BLOCK_LINE = re.compile(r"( *)\$(block|loop)")
RETURN_ALL, RETURN_SOME = "return <all>", "return <some>"
OWN_ARGUMENTS = "<arguments>"

# How a variable of each kind adds to the one number that a smooth program returns.
SCALAR_TERMS = {
    "s": "{0}",
    "a": "{0}",
    "v": "np.sin({0}) @ np.arange(1.0, 4.0)",
    "m": "np.sin({0} + np.arange(3.0)).sum()",
    "g": "np.sin({0}).sum()",
    "l": "sum({0})",
    "t": "sum({0})",
    "r": "sum(row[0] for row in {0})",
    "e": "sum(pair[1] for pair in {0})",
    "d": "sum({0}.values())",
    "o": "{0}.s + {0}.v[1]",
    "c": "{0}.s + {0}.v[1]",
    "q": "(x[0] if {0} is None else {0})",
    "z": "(x[0] if {0} is None else {0}[2])",
}


def generate(seed, smooth=False):
    """The text of a module that defines `main`.

    A smooth program takes (x, j), changes neither, never raises, and returns a float64 scalar that is a
    differentiable function of x almost everywhere.
    """
    return _Writer(seed, smooth).module()


@functools.cache
def _kinds_in(template):
    return frozenset(name.lower() for name, _ in HOLE.findall(template) if len(name) == 1)


def _indented(lines):
    return textwrap.indent("\n".join(lines), "    ")


class _Writer:
    def __init__(self, seed, smooth):
        self.rng = rng = random.Random(seed)
        self.smooth = smooth
        self.groups = {group for group, chance in grammar.GROUP_CHANCES.items() if rng.random() < chance}
        if seed % 25 == 7:  # Few, since SciPy's Python takes long to trace.
            self.groups.add("compiled")
        elif seed % 5 == 2:
            self.groups.add("draws")
        elif seed % 10 == 9:
            self.groups.add("crowds" if seed % 50 > 9 else "masks")
        self.groups |= {"basic", "smooth" if smooth else "exact"}
        optional = [kind for kind in grammar.INITIAL_VALUES if kind not in grammar.BASIC_KINDS]
        if smooth:
            self.groups -= grammar.NEVER_SMOOTH
            optional = [kind for kind in optional if kind not in "fjxi"]
        if not self.groups & {"nests", "tables"}:
            optional = [kind for kind in optional if kind not in "hy"]
        self.featured = set(rng.sample(optional, rng.randint(1, 3)))
        if self.groups & {"writes", "aliases", "compiled"}:
            self.featured |= set(rng.choice(["v", "v", "vm"]))
        if "nests" in self.groups:
            self.featured.add(rng.choice("ohy"))
        if "tables" in self.groups:
            self.featured |= set(rng.choice(["gl", "gh", "hl", "e"]))
        self.kinds = self.featured | set(grammar.BASIC_KINDS)
        self.fresh_names = (f"tmp{number}" for number in itertools.count())
        self.variables = set()  # Those that the function being written has used.
        self.calls = []  # Templates that call the helpers written so far.
        self.returned = "s"  # The kind that helpers return. Only a scalar is called for in expressions.
        self.in_helper = False
        self.budget = 0  # Statements left to write.

    def module(self):
        helpers, closures = [], []
        if "calls" in self.groups:
            self.in_helper = True
            if self.rng.random() < 0.5:
                helpers.append(self.helper())
            else:
                closures.append(self.closure())
            self.in_helper = False
        body = self.body(self.rng.randint(4, 12))
        if self.returned != "s":
            self.insert_call(body)
        homes = {name: self.home(name) for name in sorted(self.variables)}
        arguments, captured, local = (
            [name for name in homes if homes[name] == home] for home in ("argument", "global", "local")
        )
        lines = [f"global {', '.join(captured)}"] if captured else []
        lines += [self.initialisation(name) for name in local]
        lines += [closure.replace("<nonlocal>", self.declarations(closure, captured)) for closure in closures]
        main = f"def main({', '.join(['x', 'j', *arguments])}):\n{_indented([*lines, *body, RETURN_ALL])}"
        parts = [f"{name} = initial({name!r})" for name in captured] + helpers + [self.with_results(main)]
        if "crowds" in self.groups:
            parts.insert(0, "b9 = initial('b9')")
        return "\n".join(parts) + "\n"

    def home(self, name):
        if "outside" in self.groups and name[0] in grammar.OUTSIDE_KINDS:
            return self.rng.choice(["argument", "global", "local", "local"])
        return "local"

    def initialisation(self, name):
        choices = grammar.INITIAL_VALUES[name[0]]
        return f"{name} = {self.rng.choice(choices)}" if choices else f"{name}: float"

    def declarations(self, closure, captured):
        used = sorted(self.variables & set(re.findall(r"\w+", closure)))
        statements = [f"{'global' if name in captured else 'nonlocal'} {name}" for name in used]
        return "; ".join(statements) or "pass"

    def with_results(self, main):
        names = sorted(self.variables)
        if self.smooth:
            terms = [SCALAR_TERMS[name[0]].format(name) for name in names if name[0] in SCALAR_TERMS]
            everything = some = " + ".join(["x[0]", *terms])
        else:
            results = [self.observed(name) for name in names if name[0] != "u"]
            self.rng.shuffle(results)
            everything = f"({', '.join(['j', *results])},)"
            some = self.rng.choice([f"({', '.join(['j', *results[: len(results) // 2]])},)", "None"])
        return main.replace(RETURN_ALL, f"return {everything}").replace(RETURN_SOME, f"return {some}")

    def observed(self, name):
        if name[0] == "a":  # Its own type is one of the listed differences.
            return f"{name} + x[0]"
        if name[0] in "jx":  # Likewise, but all that is computed from it must agree.
            return f"(float({name} * 3), {name} % 2 == 1 and 'odd' or 'other')"
        if name[0] == "i":
            return f"Unpadded({name})"
        return f"({name}.s, {name}.n, {name}.v, {name}.q, {name}.items)" if name[0] == "o" else name

    def helper(self):
        body = self.callee_body(f"helper(depth - 1, {OWN_ARGUMENTS})")
        unbound = sorted(name for name in self.variables if name[0] == "u")
        parameters = sorted(self.variables.difference(unbound))
        self.variables = set()
        holes = (f"${name[0].upper()}" for name in parameters)
        self.calls = [f"helper({', '.join(['j % 3', 'x', 'j', *holes])})"]
        text = _indented([self.initialisation(name) for name in unbound] + body)
        text = re.sub(OWN_ARGUMENTS, lambda _: self.own_arguments(parameters), text)
        return f"def helper({', '.join(['depth', 'x', 'j', *parameters])}):\n{text}"

    def own_arguments(self, parameters):
        """What a helper passes to itself: mostly its parameters, in their places or in another's."""
        arguments = ["x", "j"]
        for name in parameters:
            alike = [other for other in parameters if other[0] == name[0]]
            form = self.rng.choice(["{0}", self.rng.choice(grammar.DERIVED_ARGUMENTS.get(name[0], ["{0}"]))])
            arguments.append(form.format(self.rng.choice([name, self.rng.choice(alike)])))
        return ", ".join(arguments)

    def closure(self):
        body = self.callee_body("closure(depth - 1)")
        self.calls = ["closure(j % 3)"]
        return f"def closure(depth):\n{_indented(['<nonlocal>', *body])}"

    def callee_body(self, own_call):
        """With recursion, it makes that call at least once, down to a depth that depends on the run."""
        if "recursion" not in self.groups:
            return [*self.body(self.rng.randint(1, 3)), self.fill("return $s")]
        self.returned = self.rng.choice(["s", self.rng.choice(sorted(self.featured - set("uijx")) or "s")])
        self.calls = [f"({own_call} if depth > 0 else ${self.returned.upper()})"]
        lines = self.body(self.rng.randint(1, 4))
        self.insert_call(lines)
        return [*lines, self.fill(self.helpers_return())]

    def insert_call(self, lines):
        lines.insert(self.rng.randint(0, len(lines)), self.fill(f"${self.returned.upper()} = $call"))

    def helpers_return(self):
        return "return $s" if self.returned == "s" else f"return ${self.returned.upper()}"

    def body(self, size):
        self.budget = size
        lines = []
        while self.budget > 0:
            lines.append(self.statement(depth=0, in_loop=False))
        return lines

    def block(self, depth, in_loop):
        lines = [self.statement(depth, in_loop)]
        while self.budget > 0 and self.rng.random() < 0.55:
            lines.append(self.statement(depth, in_loop))
        if "exits" in self.groups and self.rng.random() < 0.35:
            lines.insert(self.rng.randint(0, len(lines)), self.exit(in_loop))
        return "\n".join(lines)

    def exit(self, in_loop):
        returns = [self.helpers_return()] if self.in_helper else [RETURN_ALL, RETURN_ALL, RETURN_SOME]
        exit = self.rng.choice(["break", "continue"] if in_loop and self.rng.random() < 0.75 else returns)
        return self.fill(exit if self.rng.random() < 0.2 else f"if $test:\n    {exit}")

    def statement(self, depth, in_loop):
        self.budget -= 1
        if self.budget <= 0 or depth >= 3 or self.rng.random() > 0.55 - 0.12 * depth:
            return self.fill(self.pick(grammar.SIMPLE_STATEMENTS))
        lines = []
        for line in self.fill(self.pick(grammar.COMPOUND_STATEMENTS)).splitlines():
            if hole := BLOCK_LINE.fullmatch(line):
                line = textwrap.indent(self.block(depth + 1, in_loop or hole[2] == "loop"), hole[1])
            lines.append(line)
        return "\n".join(lines)

    def pick(self, table):
        """One of the templates that this program may use. Those of its featured kinds are the likeliest."""
        has_calls = self.calls and self.returned == "s"
        templates = [
            template
            for group, members in table.items()
            if group in self.groups
            for template in members
            if _kinds_in(template) <= self.kinds and (has_calls or "$call" not in template)
        ]
        weights = [4 if _kinds_in(template) & self.featured else 1 for template in templates]
        return self.rng.choices(templates, weights)[0]

    def fill(self, template, depth=0):
        numbered = {}

        def replacement(hole):
            name, number = hole.groups()
            if name in ("block", "loop"):
                return hole[0]
            if not number:
                return self.expansion(name, depth)
            if hole[0] not in numbered:
                numbered[hole[0]] = self.expansion(name, depth)
            return numbered[hole[0]]

        return HOLE.sub(replacement, template)

    def expansion(self, name, depth):
        if name == "fresh":
            return next(self.fresh_names)
        if name == "call":
            return self.fill(self.rng.choice(self.calls))
        if len(name) == 1 and (name.isupper() or self.rng.random() < 0.35 + 0.35 * depth):
            variable = name.lower() + self.rng.choice("001")
            self.variables.add(variable)
            return variable
        if name == "test" and depth >= 2:
            return self.fill("$K > 1")
        return self.fill(self.pick(grammar.EXPRESSIONS[name]), depth + 1)
