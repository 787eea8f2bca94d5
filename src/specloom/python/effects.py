"""Definitions and imports that do their work although no code names them."""

import ast
import re
import sys

from specloom.python.definitions import METHOD_KINDS, last_name
from specloom.python.statements import Statement
from specloom.python.syntax import Definition, mentioned
from specloom.python.tidy import Import

INERT_DECORATORS = METHOD_KINDS | {"cache", "lru_cache", "dataclass", "contextmanager", "total_ordering"}
# Code that uses one of these can reach a definition by a name that it computes.
FINDS_GLOBALS = frozenset({"globals", "locals", "vars", "eval", "exec", "modules", "getmembers"})
FINDS_MEMBERS = FINDS_GLOBALS | {"getattr", "hasattr", "dir", "__dict__", "methodcaller", "attrgetter"}
# Models import these out of habit, and they may not be installed.
HABITUAL_IMPORTS = frozenset(
    "matplotlib networkx nltk numpy pandas pytest regex requests scipy sklearn sympy torch".split()
)
EFFECT_COMMENT = re.compile(r"(?i)#.*(?:noqa|side.effect|regist|unused-import)")


def registers(node: ast.stmt | None, own_names: set[str]) -> bool:
    """Whether a decorator, a metaclass or a base class among `own_names` may keep hold of it."""
    if not isinstance(node, Definition):
        return False
    decorators = {last_name(getattr(each, "func", each)) for each in node.decorator_list}
    if decorators - (INERT_DECORATORS - own_names):
        return True
    return isinstance(node, ast.ClassDef) and bool(node.keywords or mentioned(*node.bases) & own_names)


def third_party(node: Import) -> set[str]:
    """The modules that it loads, other than those which are known to need no loading for their effect."""
    if isinstance(node, ast.ImportFrom):
        modules = {"." * node.level + (node.module or "")}
    else:
        modules = {each.name for each in node.names}
    return {each for each in modules if each.partition(".")[0] not in sys.stdlib_module_names}


def is_for_effect(statement: Statement, read: set[str]) -> bool:
    """An import, as of plug-ins, that gives none of the names in `read`."""
    node = statement.node
    if not isinstance(node, Import) or statement.names[0] & read or node.names[0].name == "*":
        return False
    is_bare = isinstance(node, ast.Import) and not any(each.asname for each in node.names)
    return bool(EFFECT_COMMENT.search(statement.text) or (is_bare and third_party(node) - HABITUAL_IMPORTS))
