"""Top-level `await`, which people write in examples and Python allows only inside a coroutine."""

import ast

from specloom.python.syntax import Function, module_of, nested

RUN = "asyncio.run(run_example())"


def awaits(code: str) -> bool:
    waiting: list[ast.AST] = [module_of(code)] if "await" in code or "async" in code else []
    while waiting:
        match node := waiting.pop():
            case ast.Await() | ast.AsyncFor() | ast.AsyncWith() | ast.comprehension(is_async=1):
                return True
        if not isinstance(node, Function):
            waiting += ast.iter_child_nodes(node)
    return False


def as_coroutine(code: str) -> str:
    """The definition that `RUN` runs."""
    return f"async def run_example():\n{nested(code)}"


def runnable(code: str) -> str:
    return f"{as_coroutine(code)}\n{RUN}" if awaits(code) else code
