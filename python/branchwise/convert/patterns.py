"""Lower `match` to a chain of `if` statements, and its patterns to tests."""

import ast

from . import nodes
from .expressions import Expressions
from .nodes import Located, call, constant, load, locate, text


class PatternTest(ast.expr):
    """The test of a lowered case: true if the subject matches, and then it binds the captures."""

    pattern: ast.pattern
    subject: ast.expr


def lower_match(converter: Expressions, node: ast.Match) -> ast.If:
    """Evaluate the subject, and return the unconverted `if` that chooses among the cases."""
    subject = converter.hold(converter.value(node.subject), node.subject)
    orelse: list[ast.stmt] = []
    for case in reversed(node.cases):
        pattern = case.pattern
        may_be_else = case.guard is None and case is not node.cases[0]
        if may_be_else and isinstance(pattern, ast.MatchAs) and pattern.pattern is None:
            capture = [nodes.assign(pattern.name, subject, pattern)] if pattern.name else []
            orelse = capture + case.body
            continue
        matches = locate(PatternTest(), pattern)
        matches.pattern, matches.subject = pattern, subject
        test: ast.expr = matches
        if case.guard is not None:
            test = locate(ast.BoolOp(ast.And(), [matches, case.guard]), case.guard)
            if case.guard in converter.yielding:
                converter.yielding.add(test)
        branch = locate(ast.If(test, case.body, orelse), pattern)
        if node in converter.yielding:
            converter.yielding.add(branch)
        orelse = [branch]
    return branch


def convert_pattern(converter: Expressions, node: PatternTest) -> ast.expr:
    """Convert a pattern's test, which must be the first thing that its statement evaluates."""
    matcher = _Matcher(converter, node)
    matcher.add(node.pattern, node.subject)
    return matcher.chain(0)


def _is_wildcard(pattern: ast.pattern) -> bool:
    return isinstance(pattern, ast.MatchAs | ast.MatchStar) and pattern.name is None


class _Matcher:
    """Flattens a pattern into steps, each a test to pass or a statement to run."""

    def __init__(self, converter: Expressions, at: Located) -> None:
        self.converter = converter
        self.at = at
        self.steps: list[ast.stmt | ast.expr | list[_Matcher]] = []  # a list holds alternatives
        self.captures: dict[str, ast.expr] = {}

    def chain(self, start: int) -> ast.expr:
        """Write the steps from `start` on, each test guarding the rest, and then the captures."""
        for index, step in enumerate(self.steps[start:], start):
            if isinstance(step, ast.stmt):
                self.converter.body.append(step)
                continue
            test = self._any(step) if isinstance(step, list) else step
            if index + 1 == len(self.steps) and not self.captures:
                return test
            return self._both(test, index + 1)
        for name, value in self.captures.items():
            self.converter.write(name, value, self.at)
        return call("truth", self.at, constant(True))

    def _both(self, test: ast.expr, start: int) -> ast.expr:
        return self.converter.short_circuit("and_", test, lambda: self.chain(start), self.at)

    def _any(self, alternatives: list["_Matcher"]) -> ast.expr:
        first, others = alternatives[0].chain(0), alternatives[1:]
        if not others:
            return first
        return self.converter.short_circuit("or_", first, lambda: self._any(others), self.at)

    def add(self, pattern: ast.pattern, subject: ast.expr) -> None:
        """Add the steps that match `subject`, a temporary, against `pattern`."""
        match pattern:
            case ast.MatchValue():
                self._require("eq", subject, self.converter.value(pattern.value), pattern)
            case ast.MatchSingleton():
                self._require("is_", subject, constant(pattern.value), pattern)
            case ast.MatchAs() | ast.MatchStar():
                if isinstance(pattern, ast.MatchAs) and pattern.pattern is not None:
                    self.add(pattern.pattern, subject)
                if pattern.name is not None:
                    self.captures[pattern.name] = subject
            case ast.MatchOr():
                self._alternatives(pattern, subject)
            case ast.MatchSequence():
                self._sequence(pattern, subject)
            case ast.MatchMapping():
                self._mapping(pattern, subject)
            case ast.MatchClass():
                self._instance(pattern, subject)

    def _require(self, name: str, left: ast.expr, right: ast.expr, at: Located) -> None:
        self.steps.append(call("truth", at, call("compare", at, text(name), left, right)))

    def _hold(self, value: ast.expr, at: Located) -> ast.expr:
        name = self.converter.temporary()
        self.steps.append(nodes.assign(name, value, at))
        return load(name)

    def _alternatives(self, pattern: ast.MatchOr, subject: ast.expr) -> None:
        # A capture waits in a shared temporary, since the rest of the pattern may yet fail.
        waiting: dict[str, str] = {}
        alternatives = []
        for each in pattern.patterns:
            matcher = _Matcher(self.converter, each)
            matcher.add(each, subject)
            waiting = waiting or {n: self.converter.shared_temporary() for n in matcher.captures}
            matcher.captures = {waiting[name]: value for name, value in matcher.captures.items()}
            alternatives.append(matcher)
        self.steps.append(alternatives)
        for name, shared in waiting.items():
            self.captures[name] = call("local", pattern, load(shared), text(name))

    def _sequence(self, pattern: ast.MatchSequence, subject: ast.expr) -> None:
        parts = pattern.patterns
        star = next((i for i, each in enumerate(parts) if isinstance(each, ast.MatchStar)), None)
        length = call("call", pattern, nodes.builtin("len"), subject)
        self.steps.append(call("match_sequence", pattern, subject))
        if star is None:
            self._require("eq", length, constant(len(parts)), pattern)
        elif len(parts) > 1:
            self._require("ge", length, constant(len(parts) - 1), pattern)
        if star is not None and not _is_wildcard(parts[star]):
            unpacking, names = self.converter.unpack(subject, len(parts), star, pattern)
            self.steps.append(unpacking)
            for part, name in zip(parts, names, strict=True):
                self.add(part, load(name))
            return
        for index, part in enumerate(parts):
            if _is_wildcard(part):
                continue
            key = constant(index)
            if star is not None and index > star:  # a sequence need not accept negative indices
                key = call("binary", part, text("sub"), length, constant(len(parts) - index))
            self.add(part, self._hold(call("get_item", part, subject, key), part))

    def _mapping(self, pattern: ast.MatchMapping, subject: ast.expr) -> None:
        self.steps.append(call("match_mapping", pattern, subject))
        keys = [self._hold(self.converter.value(key), key) for key in pattern.keys]
        for key in keys:
            self._require("in", key, subject, pattern)
        for key, part in zip(keys, pattern.patterns, strict=True):
            self.add(part, self._hold(call("get_item", part, subject, key), part))
        if pattern.rest is not None:
            entries = nodes.list_of([nodes.starred(call("spread_items", pattern, subject))], pattern)
            rest = self._hold(call("make_dict", pattern, entries), pattern)
            self.steps += [nodes.evaluate(call("delete_item", pattern, rest, key)) for key in keys]
            self.captures[pattern.rest] = rest

    def _instance(self, pattern: ast.MatchClass, subject: ast.expr) -> None:
        cls = self.converter.value(pattern.cls)
        wanted = constant(len(pattern.patterns)), constant(tuple(pattern.kwd_attrs))
        attributes = self._hold(call("match_class", pattern, subject, cls, *wanted), pattern)
        self._require("is_not", attributes, nodes.NONE, pattern)
        for index, part in enumerate(pattern.patterns + pattern.kwd_patterns):
            self.add(part, self._hold(nodes.item(attributes, index, part), part))
