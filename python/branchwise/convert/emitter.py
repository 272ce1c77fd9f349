"""The state of one conversion: the block being written, its temporaries, and the scopes."""

import ast
import inspect
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import CodeType

from . import nodes
from .analysis import bound_names, mangle, yielding_nodes
from .errors import Unsupported
from .nested import NestedCode
from .nodes import Located, call, load, text
from .source import Definition

_NO_PARAMETERS = nodes.signature([])


class Scope:
    """The variables of the function, or of one comprehension in it."""

    def __init__(self, names: set[str]) -> None:
        self.names = names
        self.kept: set[str] = set()  # those that may be read after a `return`
        self.has_frame = False  # whether Python would run it as a nested function


class Emitter:
    """Writes statements into nested blocks, and reads and writes variables."""

    def __init__(self, definition: Definition, code: CodeType) -> None:
        node = definition.node
        self.code = code
        self.class_name = definition.class_name
        self.source: list[ast.stmt] = (
            [nodes.give(node.body, node.body)] if isinstance(node, ast.Lambda) else node.body
        )
        self.is_generator = bool(code.co_flags & inspect.CO_GENERATOR)
        self.yielding = yielding_nodes(self.source) if self.is_generator else set()
        self.parameters = {self.mangle(each.arg) for each in nodes.parameters(node.args)}
        self.scopes = [Scope(self.parameters | self.names_bound_by(self.source))]
        self.nested = NestedCode(code)
        self.originals: dict[str, CodeType] = {}  # by the first parameter of their stand-ins
        self.body: list[ast.stmt] = []
        self.depth = 0  # of blocks; 0 is the function's own frame
        self.live_temporaries = 0
        self.runs_late = False  # whether the code being written may run after a `return`
        self._free = set(code.co_freevars)
        self._assigned: set[str] = set()
        self._block_count = 0

    def mangle(self, name: str) -> str:
        """The name that the compiler uses for `name` in this function."""
        return mangle(name, self.class_name)

    def names_bound_by(self, roots: Iterable[ast.AST]) -> set[str]:
        """The mangled names that `roots` make local."""
        return {self.mangle(name) for name in bound_names(roots)}

    def unsupported(self, what: str, at: Located) -> Unsupported:
        """The error for syntax that has no converted form."""
        return Unsupported(f"{what} cannot be converted", self.code.co_filename, at.lineno)

    def temporary(self) -> str:
        """A name for one block to write and its inner blocks to read, until the statement ends.

        Names are reused because the compiler copies the set of visible names for every block.
        """
        self.live_temporaries += 1
        return f"$t{self.live_temporaries}"

    def shared_temporary(self) -> str:
        """A variable of the function that any block may write."""
        names = self.scopes[0].names
        name = f"$shared{len(names)}"
        names.add(name)
        return name

    def hold(self, value: ast.expr, at: Located) -> ast.expr:
        """Evaluate `value` now, and return an expression that reads it back."""
        name = self.temporary()
        self.body.append(nodes.assign(name, value, at))
        return load(name)

    def run(self, name: str, at: Located, *arguments: ast.expr) -> None:
        """Write `rt.name(*arguments)` as a statement."""
        self.body.append(nodes.evaluate(call(name, at, *arguments)))

    @contextmanager
    def suite(self, at: Located) -> Iterator[list[ast.stmt]]:
        """Collect statements for the body of a plain statement."""
        outer = self.body
        body: list[ast.stmt] = []
        self.body = body
        yield body
        self.body = outer
        if not body:
            body.append(nodes.locate(ast.Pass(), at))

    @contextmanager
    def block(self, at: Located, parameter: str | None = None) -> Iterator[ast.expr]:
        """Collect statements into a closure, defined ahead of the current statement."""
        name = self.temporary()
        outer = self.body, self._assigned, self.live_temporaries
        # Python 3.11 hashes code without its position, so look-alike blocks would collide in the
        # compiler's table of constants. A docstring makes each one distinct.
        self._block_count += 1
        body = [nodes.evaluate(nodes.constant(f"block {self._block_count}"))]
        self.body, self._assigned = body, set()
        self.depth += 1
        yield load(name)
        self.depth -= 1
        if self._assigned:
            body.insert(1, nodes.locate(ast.Nonlocal(sorted(self._assigned)), at))
        self.body, self._assigned, self.live_temporaries = outer
        signature = nodes.signature([parameter]) if parameter else _NO_PARAMETERS
        # Debuggers show the source from a frame's first line.
        self.body.append(nodes.define(name, signature, body, nodes.line(self.code.co_firstlineno)))

    def closure_over(self, value: ast.expr, at: Located) -> ast.expr:
        """`lambda: value`, for a value that is already converted."""
        with self.block(at) as thunk:
            self.body.append(nodes.give(value, at))
        return thunk

    def declare(self, scope: Scope, unset: Iterable[str], at: Located) -> ast.expr:
        """Make the `unset` variables absent, and return the call that declares a scope."""
        targets: list[ast.expr] = [nodes.store(name) for name in sorted(unset)]
        if targets:
            self.body.append(nodes.locate(ast.Assign(targets, nodes.runtime("ABSENT")), at))
        variables = self.closure_over(nodes.tuple_of(map(load, sorted(scope.names)), at), at)
        return call("declare", at, variables, nodes.constant(tuple(sorted(scope.kept))))

    def scope_of(self, name: str) -> Scope | None:
        """The scope that owns a mangled name; None for a free variable or a global."""
        for scope in reversed(self.scopes):
            if name in scope.names:
                return scope
        return None

    def claim(self, name: str) -> bool:
        """Prepare to assign a mangled name directly; False if it must go through a setter."""
        if self.scope_of(name) is None:
            return name.startswith("$")
        self._assigned.add(name)
        return True

    def read(self, name: str, at: Located) -> ast.expr:
        """The value of a variable."""
        if name.startswith("$"):
            return load(name)
        name = self.mangle(name)
        scope = self.scope_of(name)
        if scope is not None:
            if self.runs_late:
                scope.kept.add(name)
            if scope is self.scopes[-1] or not self._has_frame_inside(scope):
                return call("local", at, load(name), text(name))
        if scope is not None or name in self._free:
            return call("free", at, self.closure_over(load(name), at))
        if name == "__debug__":
            return nodes.constant(__debug__)
        return call("get_global", at, call("globals", at), text(name))

    def _has_frame_inside(self, scope: Scope) -> bool:
        return any(each.has_frame for each in self.scopes[self.scopes.index(scope) + 1 :])

    def write(self, name: str, value: ast.expr, at: Located) -> None:
        """Write the statement that assigns a variable."""
        name = self.mangle(name)
        if self.claim(name):
            self.body.append(nodes.assign(name, value, at))
        else:
            self.body.append(nodes.evaluate(self._set_outer(name, value, at)))

    def write_inline(self, name: str, value: ast.expr, at: Located) -> ast.expr:
        """`name := value`."""
        name = self.mangle(name)
        if self.claim(name):
            return nodes.walrus(name, value, at)
        held = self.temporary()
        setter = self._set_outer(name, nodes.walrus(held, value, at), at)
        return nodes.item(nodes.tuple_of([setter, load(held)], at), 1, at)

    def _set_outer(self, name: str, value: ast.expr, at: Located) -> ast.expr:
        if name in self._free:
            return call("set_free", at, self.closure_over(load(name), at), value)
        return call("set_global", at, call("globals", at), text(name), value)
