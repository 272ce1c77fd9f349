"""Put a converted body behind its prologue, compile it, and name its blocks."""

import ast
from types import CodeType

from . import nodes
from .control import Converter
from .nodes import BUILTINS, FRAME, RUNTIME, call, load, locate
from .source import Definition, compile_quietly, future_flags

_BLOCK_SUFFIX = ".<block>"


def is_block(code: CodeType) -> bool:
    """Whether `code` is a generated block or thunk, rather than a function's own frame."""
    return code.co_qualname.endswith(_BLOCK_SUFFIX)


def assemble(definition: Definition, original: CodeType) -> CodeType:
    """Return converted code whose free variables are the builtins, `rt`, then the original's."""
    converter = Converter(definition, original)
    at = nodes.line(original.co_firstlineno)
    with converter.suite(at) as body:
        converter.statements(converter.source)
    signature = converter.signature(definition.node.args)
    # The compiler sorts free variables by name, and generated names sort first.
    free = [BUILTINS, RUNTIME, *original.co_freevars]
    with converter.suite(at) as prologue:
        prologue.append(locate(ast.Nonlocal(free), at))
        _write_prologue(converter, signature, at)
    function = nodes.define("$function", signature, prologue + body, at)
    outer = nodes.define("$outer", nodes.signature(free), [function], at)
    # A method call would take its position from `rt.name`, which has none.
    module = ast.Module([nodes.mark_imported(RUNTIME), nodes.mark_imported(BUILTINS), outer], [])
    compiled = compile_quietly(module, future_flags(original))
    code = nodes.only_child(nodes.only_child(compiled))
    return _finish(code, original.co_qualname, converter)


def _write_prologue(converter: Converter, signature: ast.arguments, at: nodes.Span) -> None:
    # This test is never true. It keeps a generator one even if its only yield was unreachable. It also
    # ends the first basic block, which the compiler shifts once for each cell that it adds.
    never = locate(ast.Compare(load(BUILTINS), [ast.Is()], [nodes.NONE]), at)
    stop = nodes.evaluate(locate(ast.Yield(), at)) if converter.is_generator else nodes.give(nodes.NONE, at)
    converter.body.append(locate(ast.If(never, [stop], []), at))
    if signature.kwarg is not None:
        name = signature.kwarg.arg
        converter.body.append(nodes.assign(name, call("made", at, load(name)), at))
    scope = converter.scopes[0]
    declaration = converter.declare(scope, scope.names - converter.parameters, at)
    converter.body.append(nodes.assign(FRAME, declaration, at))


def _equal_set_in(code: CodeType, wanted: frozenset[object]) -> frozenset[object] | None:
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and (found := _equal_set_in(constant, wanted)):
            return found
        if isinstance(constant, frozenset) and sorted(map(repr, constant)) == sorted(map(repr, wanted)):
            return constant
    return None


def _finish(code: CodeType, qualname: str, converter: Converter) -> CodeType:
    """Name generated code after the user's function, and restore its nested definitions."""
    original = converter.code
    constants = list(code.co_consts)
    for index, inner in enumerate(constants):
        if isinstance(inner, frozenset):  # One that came from a `.pyc` file may have another order.
            constants[index] = _equal_set_in(original, inner) or inner
        if not isinstance(inner, CodeType):
            continue
        if inner.co_argcount and inner.co_varnames[0] in converter.originals:
            constants[index] = converter.originals[inner.co_varnames[0]]
        else:
            constants[index] = _finish(inner, original.co_qualname + _BLOCK_SUFFIX, converter)
    return code.replace(
        co_filename=original.co_filename,
        co_name=original.co_name,
        co_qualname=qualname,
        co_consts=tuple(constants),
    )
