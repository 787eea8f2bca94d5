"""A program as turns, by its call graph."""

import ast
from collections.abc import Collection
from dataclasses import dataclass
from graphlib import TopologicalSorter

from specloom.python.statements import Statement, statements_in
from specloom.python.syntax import Definition, Function
from specloom.python.tidy import Import, lay_out, sets_up


@dataclass(frozen=True)
class Piece:
    name: str
    # With the imports, constants and untested helpers that it is the first to need.
    code: str
    uses: tuple[str, ...]
    # `name`, and the functions that it calls and is called by.
    functions: tuple[str, ...]

    @property
    def constants(self) -> str:
        """No statement in words could convey these."""
        nodes = (each.node for each in statements_in(self.code))
        texts = (ast.unparse(node) for node in nodes if node and not isinstance(node, Definition | Import))
        return "\n".join(text for text in texts if "= lambda" not in text)


def split(program: str, entry: str, testable: Collection[str]) -> list[Piece]:
    """Bottom-up, ending with `entry`. Only a testable function gets a turn; the rest go with a user."""
    statements = statements_in(program)
    needs = _needs(statements)
    named = {each.node.name: at for at, each in enumerate(statements) if isinstance(each.node, Function)}
    if entry not in named:
        return []
    reach = {at: _reachable(at, needs) for at in _reachable(named[entry], needs)}
    heads = [named[entry], *(at for name, at in named.items() if name in testable and at in reach)]
    # Mutual recursion is one turn, under the first of its functions that may head one.
    head_of = {at: head for head in reversed(heads) for at in reach[head] if head in reach[at]}
    own = {
        head: _reachable(head, needs, avoiding={at for at in head_of if head_of[at] != head})
        for head in set(head_of.values())
    }
    uses = {
        head: sorted({head_of[at] for each in own[head] for at in needs[each] - own[head]})
        for head in sorted(own)
    }
    names = {at: name for name, at in named.items()}
    pieces, written = [], set[int]()
    for head in TopologicalSorter(uses).static_order():
        new = [at for at in sorted(own[head]) if at not in written or isinstance(statements[at].node, Import)]
        written |= own[head]
        members = [
            head,
            *(at for at in sorted(own[head]) if at != head and head_of.get(at) == head and at in names),
        ]
        code = lay_out(statements[at] for at in new)
        pieces.append(
            Piece(
                names[head], code, tuple(names[at] for at in uses[head]), tuple(names[at] for at in members)
            )
        )
    return pieces


def _needs(statements: list[Statement]) -> dict[int, set[int]]:
    functions = {each.node.name: each for each in statements if isinstance(each.node, Definition)}
    providers: dict[str, set[int]] = {}
    for at, statement in enumerate(statements):
        for name in sets_up(statement, functions) if statement.node else ():
            providers.setdefault(name, set()).add(at)
    return {
        at: {each for name in (*statement.names[1], "*") for each in providers.get(name, ())}
        for at, statement in enumerate(statements)
    }


def _reachable(start: int, needs: dict[int, set[int]], avoiding: Collection[int] = ()) -> set[int]:
    found, waiting = {start}, [start]
    while waiting:
        new = [at for at in needs[waiting.pop()] if at not in found and at not in avoiding]
        found.update(new)
        waiting += new
    return found


def instrumented(tree: ast.Module, prefix: str = "") -> str:
    """Each top-level function records its calls, beneath any other decorator."""
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            node.decorator_list.append(
                ast.Call(ast.Name("__record__"), [ast.Constant(prefix + node.name)], [])
            )
    return ast.unparse(tree) + "\n"
