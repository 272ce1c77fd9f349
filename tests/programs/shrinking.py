"""Makes a failing program smaller, for as long as it fails in the same way."""

import ast

BLOCK_FIELDS = ("body", "orelse", "finalbody")
# Expressions of the same type as their operands, which can therefore stand in for them.
OPERANDS = {
    ast.BinOp: lambda node: [node.left, node.right],
    ast.BoolOp: lambda node: node.values,
    ast.IfExp: lambda node: [node.body, node.orelse],
    ast.UnaryOp: lambda node: [node.operand],
}


def shrink(source, still_fails):
    """The smallest variant of `source` that was found for which `still_fails(variant)` holds."""
    source = ast.unparse(ast.parse(source)) + "\n"
    tried = {source}
    start = 0  # Going on from the last success, not from the top, saves most of the attempts.
    while True:
        variants = list(_variants(source))
        for index in [*range(start, len(variants)), *range(min(start, len(variants)))]:
            variant = variants[index]
            if variant not in tried and _is_valid(variant, source) and still_fails(variant):
                source, start = variant, index
                break
            tried.add(variant)
        else:
            return source


def _is_valid(variant, source):
    try:
        compile(variant, "<variant>", "exec")
    except SyntaxError:
        return False
    return len(variant) < len(source) and "def main" in variant


def _variants(source):
    tree = ast.parse(source)
    for edits in (_statement_edits, _item_edits, _expression_edits):
        for node in list(ast.walk(tree)):
            for field, value in edits(node):
                original = getattr(node, field)
                setattr(node, field, value)
                yield ast.unparse(tree) + "\n"
                setattr(node, field, original)


def _statement_edits(node):
    for field in BLOCK_FIELDS:
        block = getattr(node, field, None)
        if not isinstance(block, list):
            continue
        for index, statement in reversed(list(enumerate(block))):
            inner = [getattr(statement, name) for name in BLOCK_FIELDS if getattr(statement, name, None)]
            for replacement in [[], *inner]:
                edited = block[:index] + replacement + block[index + 1 :]
                yield field, edited or ([] if field == "orelse" else [ast.Pass()])


def _item_edits(node):
    if isinstance(node, ast.Return) and isinstance(node.value, ast.Tuple):
        yield "value", None
    field = {ast.Tuple: "elts", ast.arguments: "args", ast.Global: "names", ast.Nonlocal: "names"}.get(
        type(node)
    )
    if field:
        items = getattr(node, field)
        for index in range(len(items)):
            yield field, items[:index] + items[index + 1 :]


def _expression_edits(node):
    for field, value in ast.iter_fields(node):
        if isinstance(value, ast.expr):
            for simpler in _simpler(value):
                yield field, simpler
        elif isinstance(value, list):
            for index, item in enumerate(value):
                for simpler in _simpler(item):
                    yield field, [*value[:index], simpler, *value[index + 1 :]]


def _simpler(node):
    return OPERANDS[type(node)](node) if type(node) in OPERANDS else []
