"""Convert control flow: bodies become blocks, and exits become their results."""

import ast
import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import CodeType

from . import nodes
from .analysis import JUMPS, Flow
from .lifetimes import ending_with_loops
from .nodes import FRAME, NONE, Located, call, load, locate
from .patterns import PatternTest, convert_pattern, lower_match
from .source import Definition
from .statements import Statements

# From this depth on, the statements after an exit are chained instead of nested, so that a long
# run of early returns cannot overflow the stack.
_MAX_DEPTH = 32

_Compound = ast.If | ast.While | ast.For | ast.Try | ast.With


def _header(node: _Compound) -> Located:
    """The part of a compound statement that a traceback should show."""
    match node:
        case ast.If() | ast.While():
            return nodes.between(node, node.test)
        case ast.For():
            return nodes.between(node, node.iter)
        case ast.With():
            return nodes.between(node, node.items[0].context_expr)
    return nodes.Span(node.lineno, node.col_offset, node.lineno, node.col_offset + len("try"))


def _lone_flags(test: ast.expr, junction: type[ast.boolop]) -> Iterator[ast.expr]:
    """The parts of a test that only look something up, and of which each can decide it alone."""
    match test:
        case ast.BoolOp() if isinstance(test.op, junction):
            for part in test.values:
                yield from _lone_flags(part, junction)
        case ast.UnaryOp(op=ast.Not()):
            yield from _lone_flags(test.operand, ast.And if junction is ast.Or else ast.Or)
        case ast.Name() | ast.Attribute() | ast.Subscript() | ast.Call(args=[], keywords=[]):
            yield test


class Converter(Statements):
    """Converts the whole body of a function."""

    def __init__(self, definition: Definition, code: CodeType) -> None:
        super().__init__(definition, code)
        self._flow = Flow()
        self._catchers = 0  # enclosing statements that may swallow an exception
        self._loops = 0  # enclosing loops that are converted
        self._stop_flags: set[ast.expr] = set()

    def test(self, node: ast.expr) -> ast.expr:
        """Convert an expression, or the pattern of a lowered case, for its truth."""
        if isinstance(node, PatternTest):
            return convert_pattern(self, node)
        if node in self._stop_flags:
            return call("stop_flag", node, self.thunk(node, super().test))
        return super().test(node)

    def _note_stop_flags(self, node: ast.If) -> None:
        for side, junction in ((node.body, ast.Or), (node.orelse, ast.And)):
            if side and isinstance(side[-1], ast.Break | ast.Return) and node.test not in self.yielding:
                self._stop_flags.update(
                    flag
                    for flag in _lone_flags(node.test, junction)
                    if not (isinstance(flag, ast.Name) and self.scope_of(self.mangle(flag.id)))
                )

    def statements(self, body: Sequence[ast.stmt]) -> None:
        """Convert statements; if they may exit, nothing may be written after them."""
        live = self.live_temporaries
        for index, node in enumerate(body):
            if isinstance(node, ast.Match):
                node = lower_match(self, node)
            if self._loops and isinstance(node, ast.If):
                self._note_stop_flags(node)
            is_last = isinstance(node, JUMPS)
            if isinstance(node, ast.Return | ast.Break | ast.Continue):
                self._exit(node)
            elif not isinstance(node, _Compound):
                self.simple(node)
            elif self._stays_plain(node):
                self._plain(node)
            elif isinstance(node, ast.If) and self._absorbs_rest(node):
                self._branch_with_rest(node, body[index + 1 :])
                is_last = True
            elif self._flow.exits([node]):
                self._proceed(self._forgetting(self._construct(node), node), body[index + 1 :], _header(node))
                is_last = True
            else:
                self.body.append(nodes.evaluate(self._construct(node)))
                self._forget_variables(node)
            self.live_temporaries = live
            if is_last:
                break

    @functools.cached_property
    def _ending_with_loops(self) -> dict[ast.stmt, list[str]]:
        return ending_with_loops(self.source)

    def _dead_after(self, node: _Compound) -> list[str]:
        """The variables that end with an inner loop. Every loop around it would carry them in vain."""
        if not self._loops or not isinstance(node, ast.For | ast.While):
            return []
        ending = self._ending_with_loops.get(node, ())
        return [name for name in ending if name in self.scopes[0].names and name not in self.parameters]

    def _forget_variables(self, node: _Compound) -> None:
        for name in self._dead_after(node):
            self.write(name, nodes.runtime("ABSENT"), _header(node))

    def _forgetting(self, construct: ast.expr, node: _Compound) -> ast.expr:
        """Likewise for a construct whose exit is needed afterwards."""
        if not self._dead_after(node):
            return construct
        held = self.hold(construct, _header(node))
        self._forget_variables(node)
        return held

    @property
    def _in_generator_frame(self) -> bool:
        return self.is_generator and self.depth == 0

    def _exit(self, node: ast.Return | ast.Break | ast.Continue) -> None:
        if isinstance(node, ast.Return):
            value = self.optional(node.value)
            if self.depth > 0:
                value = call("Return", node, value, load(FRAME))
            self.body.append(nodes.give(value, node))
        elif self.depth > 0:
            name = "BREAK" if isinstance(node, ast.Break) else "CONTINUE"
            self.body.append(nodes.give(nodes.runtime(name), node))
        else:
            self.body.append(node)

    def _leave(self, result: ast.expr, at: Located) -> None:
        self.body.append(nodes.give(result if self.depth else call("result", at, result), at))

    def _proceed(self, result: ast.expr, rest: Sequence[ast.stmt], at: Located) -> None:
        """Leave with the exit of a construct or, where it falls through, with that of `rest`."""
        if rest and self.depth < _MAX_DEPTH:
            result = call("proceed", at, result, self._body(rest))
        elif rest:
            held = self.temporary()
            live = self.live_temporaries
            for run in self._runs(rest):
                self.body.append(nodes.assign(held, result, at))
                self.live_temporaries = live
                result = call("proceed", run[0], load(held), self._body(run))
        self._leave(result, at)

    def _runs(self, body: Sequence[ast.stmt]) -> Iterator[Sequence[ast.stmt]]:
        """Split statements after each one that may exit."""
        start = 0
        for end, node in enumerate(body, 1):
            if end == len(body) or self._flow.exits([node]):
                yield body[start:end]
                start = end

    def _absorbs_rest(self, node: ast.If) -> bool:
        if self._in_generator_frame or self.depth >= _MAX_DEPTH:
            return False
        return self._flow.always_exits(node.body) or self._flow.always_exits(node.orelse)

    def _branch_with_rest(self, node: ast.If, rest: Sequence[ast.stmt]) -> None:
        then, orelse = (
            side if self._flow.always_exits(side) else [*side, *rest] for side in (node.body, node.orelse)
        )
        at = _header(node)
        branch = call("branch", at, self.test(node.test), self._body(then), self._body(orelse))
        if self._flow.exits(then + orelse):
            self._leave(branch, at)
        else:
            self.body.append(nodes.evaluate(branch))

    def _body(self, body: Sequence[ast.stmt]) -> ast.expr:
        if not body:
            return NONE
        with self.block(body[0]) as block:
            self.statements(body)
        return block

    def _construct(self, node: _Compound) -> ast.expr:
        at = _header(node)
        match node:
            case ast.If():
                test = self.test(node.test)
                return call("branch", at, test, self._body(node.body), self._body(node.orelse))
            case ast.While():
                test = self.thunk(node.test, self.test)
                with self._looping():
                    body = self._body(node.body)
                return call("while_loop", at, test, body, self._body(node.orelse))
            case ast.For():
                iterable, item = self.value(node.iter), self.temporary()
                with self._looping(), self.block(at, item) as body:
                    self.assign(node.target, load(item))
                    self.statements(node.body)
                return call("for_loop", at, iterable, body, self._body(node.orelse))
            case ast.With():
                return self._with(node, 0)
            case ast.Try():
                return self._try_finally(node) if node.finalbody else self._try_except(node)

    @contextmanager
    def _looping(self) -> Iterator[None]:
        self._loops += 1
        yield
        self._loops -= 1

    @contextmanager
    def _catching(self) -> Iterator[None]:
        self._catchers += 1
        yield
        self._catchers -= 1

    def _note_cleanup(self, node: ast.With | ast.Try, final: Sequence[ast.stmt]) -> None:
        """Keep every variable if clean-up code can cancel a `return` and the function goes on."""
        may_go_on = self._catchers or self._flow.exits(final) - {ast.Return}
        if may_go_on and ast.Return in self._flow.exits([node]):
            self.scopes[0].kept |= self.scopes[0].names

    def _with(self, node: ast.With, index: int) -> ast.expr:
        self._note_cleanup(node, [])
        item = node.items[index]
        at = item.context_expr if index else _header(node)
        manager, entered = self.value(item.context_expr), self.temporary()
        with self._catching(), self.block(at, entered) as body:
            if item.optional_vars is not None:
                self.assign(item.optional_vars, load(entered))
            if index + 1 < len(node.items):
                self._leave(self._with(node, index + 1), at)
            else:
                self.statements(node.body)
        return call("with_block", at, manager, body)

    def _try_finally(self, node: ast.Try) -> ast.expr:
        self._note_cleanup(node, node.finalbody)
        at = _header(node)
        with self.block(at) as body:
            if node.handlers:
                self._leave(self._try_except(node), at)
            else:
                self.statements(node.body)
        was_late, self.runs_late = self.runs_late, True
        final = self._body(node.finalbody)
        self.runs_late = was_late
        return call("try_finally", at, body, final)

    def _try_except(self, node: ast.Try) -> ast.expr:
        at = _header(node)
        with self._catching():
            body = self._body(node.body)
        clauses = []
        for handler in node.handlers:
            types = self.thunk(handler.type, self.value) if handler.type else NONE
            error = self.temporary()
            with self.block(handler, error) as block:
                self._handle(handler, error)
            clauses.append(nodes.tuple_of([types, block], handler))
        return call("try_except", at, body, nodes.list_of(clauses, at), self._body(node.orelse))

    def _handle(self, handler: ast.ExceptHandler, error: str) -> None:
        if handler.name is None:
            self.statements(handler.body)
            return
        self.write(handler.name, load(error), handler)
        body = self._suite(handler.body, handler)
        with self.suite(handler) as forget:
            self.write(handler.name, nodes.runtime("ABSENT"), handler)
        self.body.append(locate(ast.Try(body, [], [], forget), handler))

    def _stays_plain(self, node: _Compound) -> bool:
        """A block can neither yield for its generator nor exit from a plain statement."""
        return self._in_generator_frame and (node in self.yielding or bool(self._flow.exits([node])))

    def _suite(self, body: Sequence[ast.stmt], at: Located) -> list[ast.stmt]:
        if not body:
            return []
        with self.suite(at) as suite:
            self.statements(body)
        return suite

    def _plain(self, node: _Compound) -> None:
        at = _header(node)
        plain: ast.stmt
        match node:
            case ast.If() | ast.While():
                test = self.known(node.test)
                plain = type(node)(test, self._suite(node.body, at), self._suite(node.orelse, at))
            case ast.For():
                iterable, item = call("iterate", at, self.value(node.iter)), self.temporary()
                with self.suite(at) as body:
                    self.assign(node.target, load(item))
                    self.statements(node.body)
                plain = ast.For(nodes.store(item), iterable, body, self._suite(node.orelse, at))
            case ast.With():
                plain = self._plain_with(node, 0)
            case ast.Try():
                plain = self._plain_try(node)
        self.body.append(locate(plain, at))

    def _plain_with(self, node: ast.With, index: int) -> ast.stmt:
        item = node.items[index]
        at = item.context_expr
        manager, entered = call("wrap_manager", at, self.value(at)), self.temporary()
        with self.suite(at) as body:
            if item.optional_vars is not None:
                self.assign(item.optional_vars, load(entered))
            if index + 1 < len(node.items):
                body.append(self._plain_with(node, index + 1))
            else:
                self.statements(node.body)
        return locate(ast.With([ast.withitem(manager, nodes.store(entered))], body), at)

    def _plain_try(self, node: ast.Try) -> ast.stmt:
        # The types come first, so that the body does not reuse the temporaries that they need.
        types = [handler.type and self.value(handler.type) for handler in node.handlers]
        body = self._suite(node.body, node)
        handlers = []
        for handler, caught in zip(node.handlers, types, strict=True):
            error = self.temporary()
            with self.suite(handler) as suite:
                self._handle(handler, error)
            handlers.append(locate(ast.ExceptHandler(caught, handler.name and error, suite), handler))
        orelse, final = self._suite(node.orelse, node), self._suite(node.finalbody, node)
        return ast.Try(body, handlers, orelse, final)
