"""Making a failing program smaller, without changing the type of any variable."""

import ast
import builtins
import dataclasses


def blocks(tree):
    for node in ast.walk(tree):
        for field in ("body", "orelse"):
            if isinstance(block := getattr(node, field, None), list):
                yield node, block


def is_needed(statement, parent):
    """Whether it makes a loop end, or a function return a value or share a variable."""
    if isinstance(parent, ast.While):
        endless = isinstance(parent.test, ast.Constant)
        return statement in parent.body[: 1 + endless]
    if isinstance(parent, ast.FunctionDef):
        return statement is parent.body[-1] or isinstance(statement, ast.Nonlocal | ast.Global)
    return isinstance(statement, ast.Import)


def reductions(source):
    """Sources with a statement deleted, a statement replaced by its body, or one result fewer."""
    tree = ast.parse(source)
    for parent, block in list(blocks(tree)):
        original = list(block)
        for k, statement in reversed(list(enumerate(original))):
            if is_needed(statement, parent):
                continue
            nested = isinstance(statement, ast.If | ast.For | ast.While)
            for replacement in [
                [],
                *filter(None, [statement.body, statement.orelse] if nested else []),
            ]:
                block[:] = original[:k] + replacement + original[k + 1 :]
                if not block and block is parent.body:
                    block.append(ast.Pass())
                yield ast.unparse(tree) + "\n"
            block[:] = original
    returned = [node.value for node in ast.walk(tree) if isinstance(node, ast.Return)]
    tuples = [value for value in returned if isinstance(value, ast.Tuple)]
    names = list(tuples[0].elts) if tuples else []
    for name in names if len(names) > 1 else []:
        for value in tuples:
            value.elts = [other for other in names if other is not name]
        yield ast.unparse(tree) + "\n"


def binds_every_name(source):
    nodes = list(ast.walk(ast.parse(source)))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    bound |= {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    return {node.id for node in names} | {"program"} <= bound | set(vars(builtins))


def shrink(program, still_fails):
    """A program that fails, and stops failing after any one of the `reductions`."""
    program = dataclasses.replace(program, source=ast.unparse(ast.parse(program.source)) + "\n")
    start = 0
    while True:
        sources = list(enumerate(reductions(program.source)))
        for position, source in sources[start:] + sources[:start]:
            smaller = dataclasses.replace(program, source=source)
            shorter = len(source) < len(program.source)
            if shorter and binds_every_name(source) and still_fails(smaller):
                program, start = smaller, position
                break
        else:
            return program
