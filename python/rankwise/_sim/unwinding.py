"""Tells clean-up code that an exception is passing through from a handler that has caught it."""

import ast
import linecache

_EXITS = ("exit", "_exit", "quit", "abort")


def _ends_in_failure(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    if isinstance(last, ast.Expr) and isinstance(last.value, ast.Call):
        return ast.unparse(last.value.func).rpartition(".")[2] in _EXITS
    return isinstance(last, ast.Raise)


def is_passing_through(error: BaseException) -> bool:
    """For the exception that is being handled. False if the source cannot be read."""
    if error.__traceback__ is None:
        return False
    frame = error.__traceback__.tb_frame  # the outermost that it has reached
    try:
        tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    except (SyntaxError, ValueError):
        return False
    return bool(tree.body) and all(
        _ends_in_failure(node)
        for node in ast.walk(tree)
        if isinstance(node, ast.ExceptHandler)
        and node.lineno <= frame.f_lineno <= (node.end_lineno or node.lineno)
    )
