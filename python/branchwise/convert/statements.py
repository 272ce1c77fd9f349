"""Convert the statements that do not direct control flow."""

import ast
import sys

from . import nodes
from .expressions import OPERATORS, Expressions
from .nodes import NONE, call, load, locate, text
from .source import future_flags


class Statements(Expressions):
    """Each method writes the converted form of a statement into the current block."""

    def simple(self, node: ast.stmt) -> None:
        """Convert a statement that has no body to convert, and is not an exit."""
        match node:
            case ast.Assign():
                value = self.value(node.value)
                if len(node.targets) > 1:
                    value = self.hold(value, node)
                for target in node.targets:
                    self.assign(target, value)
            case ast.AugAssign():
                self._augment(node)
            case ast.Expr():
                self.body.append(nodes.evaluate(self.value(node.value)))
            case ast.AnnAssign():
                if node.value is not None:
                    self.assign(node.target, self.value(node.value))
                elif not isinstance(node.target, ast.Name):
                    self.body.append(nodes.evaluate(nodes.tuple_of(self.place(node.target), node)))
            case ast.Delete():
                for target in node.targets:
                    self._delete(target)
            case ast.Raise():
                error = node.exc and call("exception", node, self.value(node.exc))
                cause = node.cause and call("exception", node, self.value(node.cause))
                self.body.append(locate(ast.Raise(error, cause), node))
            case ast.Assert():
                if __debug__:
                    self._assert(node)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._define(node)
            case ast.Import() | ast.ImportFrom():
                for alias in node.names:
                    self._import(node, alias)
            case ast.Pass() | ast.Global() | ast.Nonlocal():
                pass
            case ast.TryStar():
                raise self.unsupported("`except*`", node.handlers[0])
            case _:
                self._type_alias(node)

    def _augment(self, node: ast.AugAssign) -> None:
        target, name = node.target, text(OPERATORS[type(node.op)])
        if isinstance(target, ast.Name):
            result = call("in_place", node, name, self.value(target), self.value(node.value))
            self.write(target.id, result, target)
            return
        kind = "attribute" if isinstance(target, ast.Attribute) else "item"
        owner, key = (self.hold(each, target) for each in self.place(target))
        current = call(f"get_{kind}", target, owner, key)
        result = call("in_place", node, name, current, self.value(node.value))
        self.run(f"set_{kind}", target, owner, key, result)

    def _delete(self, target: ast.expr) -> None:
        match target:
            case ast.Name():
                self.body.append(nodes.evaluate(self.value(target)))
                self.write(target.id, nodes.runtime("ABSENT"), target)
            case ast.Attribute():
                self.run("delete_attribute", target, *self.place(target))
            case ast.Subscript():
                self.run("delete_item", target, *self.place(target))
            case ast.Tuple() | ast.List():
                for each in target.elts:
                    self._delete(each)

    def _assert(self, node: ast.Assert) -> None:
        failed = call("not_", node, self.test(node.test))
        if node.msg in self.yielding:
            with self.suite(node) as body:
                self._fail(node)
            self.body.append(locate(ast.If(call("known", node, failed), body, []), node))
        else:
            with self.block(node) as fail:
                self._fail(node)
            self.run("branch", node, failed, fail, NONE)

    def _fail(self, node: ast.Assert) -> None:
        message = [self.value(node.msg)] if node.msg else []
        error = call("call", node, nodes.builtin("AssertionError"), *message)
        self.body.append(locate(ast.Raise(call("exception", node, error), None), node))

    def _import(self, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> None:
        held, imported, name = self.temporary(), self.mangle(alias.name), alias.asname or alias.name
        if isinstance(node, ast.ImportFrom):
            module = node.module and self.mangle(node.module)
            names = [locate(ast.alias(imported, held), alias)]
            self.body.append(locate(ast.ImportFrom(module, names, node.level), node))
        else:
            self.body.append(nodes.import_as(imported, held, node))
            if "." in name:  # `import a.b` binds `a`
                name = name.partition(".")[0]
                self.body.append(nodes.import_as(name, held, node))
        self.write(name, load(held), node)

    def _define(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
        decorators = [(each, self.hold(self.value(each), each)) for each in node.decorator_list]
        made = self._class(node) if isinstance(node, ast.ClassDef) else self._function(node)
        result = call("made", node, made)
        for at, decorator in reversed(decorators):
            result = call("call", at, decorator, result)
        self.write(node.name, result, node)

    def _class(self, node: ast.ClassDef) -> ast.expr:
        if getattr(node, "type_params", None):
            raise self.unsupported("a class with type parameters inside a function", node)
        body = self.lambda_for(node, nodes.signature([]))
        bases, keywords = self.arguments(node)
        build = nodes.runtime("build_class")
        return locate(ast.Call(build, [body, text(node.name), *bases], keywords), node)

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.expr:
        name, signature = self.temporary(), self.defaults(node.args)
        function = nodes.define(name, signature, [], node)
        annotations_stay_plain = bool(future_flags(self.code))
        if sys.version_info >= (3, 14):  # They are evaluated on demand, perhaps after the trace.
            annotations_stay_plain = True
            self._keep_annotated_names(node)
        if sys.version_info >= (3, 12) and node.type_params:
            function.type_params = node.type_params
            annotations_stay_plain = True

        def annotate(annotation: ast.expr | None) -> ast.expr | None:
            if annotation is None or annotations_stay_plain:
                return annotation
            if isinstance(annotation, ast.Starred):
                return nodes.starred(self.value(annotation.value))
            return self.value(annotation)

        for new, old in zip(nodes.parameters(signature), nodes.parameters(node.args), strict=True):
            new.annotation = annotate(old.annotation)
        function.returns = annotate(node.returns)
        function.body.append(nodes.give(self.stand_in(node, signature), node))
        self.body.append(function)
        return load(name)

    def _keep_annotated_names(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        annotations = [node.returns, *(each.annotation for each in nodes.parameters(node.args))]
        for annotation in filter(None, annotations):
            for part in ast.walk(annotation):
                if isinstance(part, ast.Name) and (scope := self.scope_of(part.id)):
                    scope.kept.add(part.id)

    def _type_alias(self, node: ast.stmt) -> None:
        """A `type` statement stays plain: its value is evaluated lazily, like a nested def."""
        if sys.version_info >= (3, 12) and isinstance(node, ast.TypeAlias):
            if self.claim(node.name.id):
                self.scopes[0].kept |= self.scopes[0].names
                self.body.append(node)
                return
        raise self.unsupported(f"a statement of kind {type(node).__name__}", node)
