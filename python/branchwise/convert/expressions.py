"""Convert expressions and assignment targets."""

import ast
import sys
from collections.abc import Callable, Sequence

from . import nodes
from .emitter import Emitter, Scope
from .nested import Nested
from .nodes import NONE, Located, call, constant, load, locate, text

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Is: "is_",
    ast.IsNot: "is_not",
    ast.In: "in",
    ast.NotIn: "not in",
}
_COMPREHENSION_KINDS = {
    ast.ListComp: "list",
    ast.SetComp: "set",
    ast.DictComp: "dict",
    ast.GeneratorExp: "generator",
}

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Convert = Callable[[ast.expr], ast.expr]


def _without_unpacking(node: _Comprehension) -> _Comprehension:
    """Restate Python 3.15's `[*items for ...]` and `{**mapping for ...}` with one more clause."""
    if isinstance(node, ast.DictComp):
        if getattr(node, "value", None) is not None:
            return node
        at = node.key
        items = locate(ast.Attribute(locate(ast.Dict([None], [at]), at), "items", nodes.LOAD), at)
        pair = locate(
            ast.Tuple([_name("$key", at, nodes.STORE), _name("$item", at, nodes.STORE)], nodes.STORE), at
        )
        clause = ast.comprehension(pair, locate(ast.Call(items, [], []), at), [], 0)
        return locate(ast.DictComp(_name("$key", at), _name("$item", at), [*node.generators, clause]), node)
    if not isinstance(node.elt, ast.Starred):
        return node
    clause = ast.comprehension(_name("$item", node.elt, nodes.STORE), node.elt.value, [], 0)
    return locate(type(node)(_name("$item", node.elt), [*node.generators, clause]), node)


def _name(name: str, at: Located, context: ast.expr_context = nodes.LOAD) -> ast.expr:
    return locate(ast.Name(name, context), at)


def _from_name(node: ast.expr, attribute: ast.Attribute) -> Located:
    """Python reports a link of a chain that spans lines at the line of its name."""
    line, column = attribute.end_lineno, attribute.end_col_offset
    if line is None or column is None or line == node.lineno:
        return node
    start = max(column - len(attribute.attr), 0)
    return nodes.Span(line, start, node.end_lineno, node.end_col_offset)


class Expressions(Emitter):
    """Each method returns a converted expression, having written the blocks that it needs."""

    def value(self, node: ast.expr) -> ast.expr:
        """Convert an expression for its value."""
        match node:
            case ast.Name():
                return self.read(node.id, node)
            case ast.Constant():
                return node
            case ast.BinOp():
                name = text(OPERATORS[type(node.op)])
                return call("binary", node, name, self.value(node.left), self.value(node.right))
            case ast.Call():
                return self._call(node)
            case ast.Attribute():
                return call("get_attribute", _from_name(node, node), *self.place(node))
            case ast.Subscript():
                return call("get_item", node, *self.place(node))
            case ast.Compare():
                return self._comparison(node, self.value(node.left), 0, is_test=False)
            case ast.UnaryOp():
                return self._unary(node)
            case ast.BoolOp():
                return self._boolean(node, 0, self.value)
            case ast.IfExp():
                return self._conditional(node, self.value)
            case ast.Slice():
                bounds = node.lower, node.upper, node.step
                return call("slice", node, *map(self.optional, bounds))
            case ast.Tuple():
                return nodes.tuple_of(self._items(node.elts, "splice"), node)
            case ast.List():
                return call("made", node, nodes.list_of(self._items(node.elts, "splice"), node))
            case ast.Set():
                if len(node.elts) > 2 and _is_literal(node):  # The compiler's constant decides its order.
                    return call("made", node, node)
                return call("make_set", node, nodes.list_of(self._items(node.elts, "splice"), node))
            case ast.Dict():
                return self._dict(node)
            case ast.JoinedStr():
                return call("join_text", node, *map(self.value, node.values))
            case ast.FormattedValue():
                field = self.value(node.value)
                conversion = NONE if node.conversion < 0 else text(chr(node.conversion))
                spec = self.value(node.format_spec) if node.format_spec else text("")
                return call("format_field", node, field, conversion, spec)
            case ast.NamedExpr():
                return self.write_inline(node.target.id, self.value(node.value), node)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self._comprehension(_without_unpacking(node))
            case ast.Lambda():
                return call("made", node, self.lambda_for(node, self.defaults(node.args)))
            case ast.Yield():
                return locate(ast.Yield(self.optional(node.value)), node)
            case ast.YieldFrom():
                return locate(ast.YieldFrom(call("iterate", node, self.value(node.value))), node)
        if sys.version_info >= (3, 14) and isinstance(node, ast.TemplateStr | ast.Interpolation):
            return self._template(node)
        raise self.unsupported(f"an expression of kind {type(node).__name__}", node)

    if sys.version_info >= (3, 14):

        def _template(self, node: ast.TemplateStr | ast.Interpolation) -> ast.expr:
            """A t-string becomes calls of its classes, so that no stand-in hides in one unnoticed."""
            if isinstance(node, ast.TemplateStr):
                name, arguments = "Template", list(map(self.value, node.values))
            else:
                conversion = NONE if node.conversion < 0 else text(chr(node.conversion))
                field = self.value(node.value)
                spec = self.value(node.format_spec) if node.format_spec else text("")
                name, arguments = "Interpolation", [field, constant(node.str), conversion, spec]
            return call("call", node, nodes.imported("string.templatelib", name, node), *arguments)

    def optional(self, node: ast.expr | None) -> ast.expr:
        """Convert an expression that stands for None when it is left out."""
        return NONE if node is None else self.value(node)

    def test(self, node: ast.expr) -> ast.expr:
        """Convert an expression for its truth alone."""
        match node:
            case ast.BoolOp():
                return self._boolean(node, 0, self.test)
            case ast.UnaryOp(op=ast.Not()):
                return call("not_", node, self.test(node.operand))
            case ast.IfExp():
                return self._conditional(node, self.test)
            case ast.Compare():
                return self._comparison(node, self.value(node.left), 0, is_test=True)
        return call("truth", node, self.value(node))

    def known(self, node: ast.expr) -> ast.expr:
        """Convert the test of a plain statement or expression."""
        return call("known", node, self.test(node))

    def thunk(self, node: ast.expr, convert: _Convert) -> ast.expr:
        """A block that evaluates `node`."""
        with self.block(node) as thunk:
            result = convert(node)
            self.body.append(nodes.give(result, node))
        return thunk

    def place(self, node: ast.Attribute | ast.Subscript) -> tuple[ast.expr, ast.expr]:
        """The object, and its attribute's name or its key."""
        owner = self.value(node.value)
        if isinstance(node, ast.Attribute):
            return owner, text(self.mangle(node.attr))
        return owner, self.value(node.slice)

    def assign(self, target: ast.expr, value: ast.expr) -> None:
        """Write the statements that evaluate a converted `value` and then assign it."""
        match target:
            case ast.Name():
                self.write(target.id, value, target)
            case ast.Attribute() | ast.Subscript():
                held = self.hold(value, target)
                setter = "set_attribute" if isinstance(target, ast.Attribute) else "set_item"
                self.run(setter, target, *self.place(target), held)
            case ast.Starred():
                self.assign(target.value, value)
            case ast.Tuple() | ast.List():
                stars = (i for i, each in enumerate(target.elts) if isinstance(each, ast.Starred))
                unpacking, names = self.unpack(value, len(target.elts), next(stars, None), target)
                self.body.append(unpacking)
                for each, name in zip(target.elts, names, strict=True):
                    self.assign(each, load(name))

    def unpack(
        self, value: ast.expr, count: int, star: int | None, at: Located
    ) -> tuple[ast.stmt, list[str]]:
        """A statement that unpacks `value` into temporaries, and their names."""
        names = [self.temporary() for _ in range(count)]
        parts = call("unpack", at, value, constant(count), constant(star))
        return nodes.assign_each(names, parts, at), names

    def arguments(self, node: ast.Call | ast.ClassDef) -> tuple[list[ast.expr], list[ast.keyword]]:
        """The converted arguments of a call, or bases and keywords of a class."""
        positional = self._items(node.args if isinstance(node, ast.Call) else node.bases, "spread")
        keywords = []
        for keyword in node.keywords:
            value = self.value(keyword.value)
            if keyword.arg is None:
                value = call("spread_mapping", keyword, value)
            keywords.append(locate(ast.keyword(keyword.arg, value), keyword))
        return positional, keywords

    def signature(self, arguments: ast.arguments) -> ast.arguments:
        """A copy of a signature with mangled names, and without defaults or annotations."""
        signature = nodes.bare_signature(arguments)
        for parameter in nodes.parameters(signature):
            parameter.arg = self.mangle(parameter.arg)
        return signature

    def defaults(self, arguments: ast.arguments) -> ast.arguments:
        """A copy of a signature with its defaults converted."""
        signature = self.signature(arguments)
        signature.defaults = [self.value(each) for each in arguments.defaults]
        signature.kw_defaults = [each and self.value(each) for each in arguments.kw_defaults]
        return signature

    def stand_in(self, node: Nested, signature: ast.arguments) -> ast.expr:
        """Tag `signature`, and return a body that closes over the same variables as `node`.

        Assembly swaps the stand-in's code for the original, so a nested definition is exactly
        what it would have been, and is not compiled again at each level of nesting.
        """
        original = self.nested.find(node)
        if original is None:
            return NONE
        tag = f"$original{len(self.originals)}"
        self.originals[tag] = original
        signature.posonlyargs.insert(0, nodes.parameter(tag))
        for name in original.co_freevars:
            if scope := self.scope_of(name):
                scope.kept.add(name)
        return nodes.tuple_of(map(load, original.co_freevars), node)

    def lambda_for(self, node: Nested, signature: ast.arguments) -> ast.expr:
        """An expression that makes a function from the original code of `node`."""
        return locate(ast.Lambda(signature, self.stand_in(node, signature)), node)

    def _items(self, items: Sequence[ast.expr], expand: str) -> list[ast.expr]:
        return [
            nodes.starred(call(expand, each, self.value(each.value)))
            if isinstance(each, ast.Starred)
            else self.value(each)
            for each in items
        ]

    def _call(self, node: ast.Call) -> ast.expr:
        callee = self.value(node.func)
        positional, keywords = self.arguments(node)
        if self._is_bare_super(node):
            positional = [self.read("__class__", node), self.read(self.code.co_varnames[0], node)]
        at = _from_name(node, node.func) if isinstance(node.func, ast.Attribute) else node
        return locate(ast.Call(nodes.runtime("call"), [callee, *positional], keywords), at)

    def _is_bare_super(self, node: ast.Call) -> bool:
        match node:
            case ast.Call(func=ast.Name(id="super"), args=[], keywords=[]):
                free = self.code.co_freevars
                is_shadowed = "super" in free or self.scope_of("super") is not None
                return "__class__" in free and self.code.co_argcount > 0 and not is_shadowed
        return False

    def _unary(self, node: ast.UnaryOp) -> ast.expr:
        match node:
            case ast.UnaryOp(ast.Not()):
                return call("not_", node, self.test(node.operand))
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() | complex() as number)):
                return locate(ast.Constant(-number), node)
        return call("unary", node, text(OPERATORS[type(node.op)]), self.value(node.operand))

    def _dict(self, node: ast.Dict) -> ast.expr:
        entries = []
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                entries.append(nodes.starred(call("spread_items", value, self.value(value))))
            else:
                entries.append(nodes.tuple_of([self.value(key), self.value(value)], key))
        return call("make_dict", node, nodes.list_of(entries, node))

    def short_circuit(
        self, name: str, left: ast.expr, right: Callable[[], ast.expr], at: Located
    ) -> ast.expr:
        """`rt.and_` or `rt.or_`, with `right` called to convert the second operand."""
        if at not in self.yielding:
            with self.block(at) as thunk:
                result = right()
                self.body.append(nodes.give(result, at))
            return call(name, at, left, thunk)
        held = self.temporary()
        test = call("known", at, call("truth", at, nodes.walrus(held, left, at)))
        sides = (right(), load(held)) if name == "and_" else (load(held), right())
        return locate(ast.IfExp(test, *sides), at)

    def _boolean(self, node: ast.BoolOp, index: int, convert: _Convert) -> ast.expr:
        left = convert(node.values[index])
        if index + 1 == len(node.values):
            return left
        name = "and_" if isinstance(node.op, ast.And) else "or_"
        return self.short_circuit(name, left, lambda: self._boolean(node, index + 1, convert), node)

    def _comparison(self, node: ast.Compare, left: ast.expr, index: int, is_test: bool) -> ast.expr:
        right = self.value(node.comparators[index])
        held = self.temporary() if index + 1 < len(node.ops) else None
        if held is not None:
            right = nodes.walrus(held, right, node)
        result = call("compare", node, text(OPERATORS[type(node.ops[index])]), left, right)
        if is_test:
            result = call("truth", node, result)
        if held is None:
            return result
        return self.short_circuit(
            "and_", result, lambda: self._comparison(node, load(held), index + 1, is_test), node
        )

    def _conditional(self, node: ast.IfExp, convert: _Convert) -> ast.expr:
        if node.body in self.yielding or node.orelse in self.yielding:
            plain = ast.IfExp(self.known(node.test), convert(node.body), convert(node.orelse))
            return locate(plain, node)
        test = self.test(node.test)
        sides = self.thunk(node.body, convert), self.thunk(node.orelse, convert)
        return call("choose", node, test, *sides)

    def _comprehension(self, node: _Comprehension) -> ast.expr:
        first = self.value(node.generators[0].iter)
        scope = Scope(self.names_bound_by(each.target for each in node.generators))
        scope.has_frame = isinstance(node, ast.GeneratorExp) or sys.version_info < (3, 12)
        was_late = self.runs_late
        self.runs_late = was_late or isinstance(node, ast.GeneratorExp)
        self.scopes.append(scope)
        with self.block(node) as make_scope:
            clauses = [self._clause(each, each is node.generators[0]) for each in node.generators]
            if isinstance(node, ast.DictComp):
                element = nodes.tuple_of([node.key, node.value], node)
            else:
                element = node.elt
            parts = [nodes.list_of(clauses, node), self.thunk(element, self.value)]
            declaration = self.declare(scope, scope.names, node)
            self.body += nodes.evaluate(declaration), nodes.give(nodes.tuple_of(parts, node), node)
        self.scopes.pop()
        self.runs_late = was_late
        return call("comprehension", node, text(_COMPREHENSION_KINDS[type(node)]), first, make_scope)

    def _clause(self, clause: ast.comprehension, is_first: bool) -> ast.expr:
        at = clause.target
        if clause.is_async:
            raise self.unsupported("`async for`", at)
        iterable = NONE if is_first else self.thunk(clause.iter, self.value)
        item = self.temporary()
        with self.block(at, item) as bind:
            self.assign(clause.target, load(item))
        tests = nodes.list_of([self.thunk(each, self.test) for each in clause.ifs], at)
        return nodes.tuple_of([iterable, bind, tests], at)


def _is_literal(node: ast.expr) -> bool:
    try:
        ast.literal_eval(node)
    except (TypeError, ValueError):
        return False
    return True
