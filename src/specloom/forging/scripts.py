"""A contest solution reshaped into plain top-level functions."""

import ast

from specloom.python.syntax import Definition, Function, module_of, names_in, parse
from specloom.python.tidy import Import, is_main_guard
from specloom.replies.extract import with_imports

READS_OR_WRITES = {"input", "print", "open", "exit", "quit"}


def as_functions(source: str, entry: str) -> tuple[str, str] | None:
    """The program and its last function's name. With no `entry`, the top-level code becomes that."""
    if not (tree := parse(with_imports(source, ""))):
        return None
    tree.body = [each for node in tree.body for each in _out_of_class(node)]
    if not entry:
        taken = names_in(source)[0]
        entry = next((name for name in ("solve", "main") if name not in taken), "solve_problem")
        tree.body = _with_main(tree.body, entry)
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name != entry and node.args.args:
            _leave_printing_to_callers(node, tree)
    taken = names_in(ast.unparse(tree))[0]
    tree.body = [each for node in tree.body for each in _with_inner_lifted(node, taken)]
    return ast.unparse(ast.fix_missing_locations(tree)) + "\n", entry


def _out_of_class(node: ast.stmt) -> list[ast.stmt]:
    """LeetCode's class, where it is only a bag of functions."""
    if not (isinstance(node, ast.ClassDef) and node.name == "Solution"):
        return [node]
    methods = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}

    class Unbind(ast.NodeTransformer):
        def visit_Attribute(self, part: ast.Attribute) -> ast.AST:
            is_own = ast.unparse(part.value) == "self" and part.attr in methods
            return ast.Name(part.attr, part.ctx) if is_own else self.generic_visit(part)

    for method in methods.values():
        method.args.args = [each for each in method.args.args if each.arg != "self"]
    return [Unbind().visit(method) for method in methods.values()]


def _with_main(body: list[ast.stmt], name: str) -> list[ast.stmt]:
    flat = [
        each
        for node in body
        for each in (node.body if isinstance(node, ast.If) and is_main_guard(node) else [node])
    ]
    outside: list[ast.stmt] = []
    inside: list[ast.stmt] = []
    bound_inside: set[str] = set()
    for node in flat:
        binds, reads = names_in(text := ast.unparse(node))
        is_constant = isinstance(node, ast.Assign) and not (
            reads & (READS_OR_WRITES | bound_inside) or binds & bound_inside or "std" in text
        )
        if isinstance(node, Definition | Import) or (is_constant and not inside):
            outside.append(node)
        else:
            inside.append(node)
            bound_inside |= binds
    binds, reads = names_in(ast.unparse(ast.Module(outside, [])))
    shared = sorted(bound_inside & (binds | reads))
    main = module_of(f"def {name}(): pass").body[0]
    assert isinstance(main, Function)
    main.body = [*([ast.Global(shared)] if shared else []), *(inside or main.body)]
    return [*outside, main]


def _leave_printing_to_callers(helper: ast.FunctionDef, tree: ast.Module) -> None:
    """A helper that ends by printing its one result returns it instead, which a recorded call can test."""
    match helper.body[-1]:
        case ast.Expr(value=ast.Call(func=ast.Name(id="print"), args=[result], keywords=[])):
            parts = [each for node in helper.body[:-1] for each in ast.walk(node)]
            if isinstance(result, ast.Starred) or any(
                isinstance(each, ast.Return) or getattr(each, "id", "") == "print" for each in parts
            ):
                return
            helper.body[-1] = ast.Return(result)
            for node in list(ast.walk(tree)):
                if isinstance(node, ast.Expr) and ast.unparse(node).startswith(f"{helper.name}("):
                    node.value = ast.Call(ast.Name("print", ast.Load()), [node.value], [])


def _with_inner_lifted(node: ast.stmt, taken: set[str]) -> list[ast.stmt]:
    """An inner function that uses nothing of the outer one can be a turn of its own."""
    if not isinstance(node, ast.FunctionDef):
        return [node]
    local = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
    local |= {
        each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
    }
    local |= {each.name for each in node.body if isinstance(each, Definition)}
    lifted: list[ast.stmt] = []
    for inner in node.body[:-1]:
        if isinstance(inner, ast.FunctionDef) and inner.name not in taken:
            binds, reads = names_in(ast.unparse(inner))
            if binds and not reads & (local - {inner.name}):
                lifted.append(inner)
                taken.add(inner.name)
    node.body = [each for each in node.body if each not in lifted]
    return [*lifted, node]
