"""Making a reply's imports work for its own code, without changing what a name means to the file's."""

import importlib
import re
import sys
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace

from specloom.core.finding import Omission
from specloom.python.definitions import below_docstring, bound_by, is_method
from specloom.python.effects import is_for_effect
from specloom.python.import_lines import import_lines
from specloom.python.indents import text_after, text_before
from specloom.python.scopes import Imported, Module, Use, imported_by, uses_in
from specloom.python.statements import statements_in
from specloom.python.syntax import BUILTINS, Function, first_line, module_of, names_in
from specloom.python.tidy import Import

# Importing these does nothing, so they can be asked what `*` stands for.
HARMLESS_MODULES = frozenset(
    "abc array base64 bisect calendar cmath collections collections.abc contextlib copy csv dataclasses"
    " datetime decimal difflib enum fnmatch fractions functools glob hashlib heapq io itertools json math"
    " numbers operator os os.path pathlib pprint queue random re shutil statistics string struct sys textwrap"
    " time types typing unicodedata urllib.parse uuid".split()
)
# The builtins that libraries such as numpy have their own versions of.
OFTEN_HIDDEN = frozenset("abs all any divmod max min open pow round sum".split())
TYPING_MODULES = ("typing", "typing_extensions", "collections.abc")
LAZY_ANNOTATIONS = Imported("__future__", "annotations")


@dataclass
class FittedImports:
    # The reply, with the imports that must stay out of the file's top level moved into its functions.
    code: str
    # For the top of the file.
    imports: list[Imported] = field(default_factory=list)
    omissions: list[Omission] = field(default_factory=list)


def fit_imports(
    reply: Module, file: Module, delivered: Container[int], offered: Mapping[str, str]
) -> FittedImports:
    """For the reply's lines in `delivered`.

    `offered` holds the names that the model was shown, each with its import unless the file defines it.
    """
    uses: dict[str, list[Use]] = {}
    for use in uses_in(reply.tree):
        if use.node.lineno in delivered:
            uses.setdefault(use.name, []).append(use)
    fitted = FittedImports(reply.text)
    if _is_lazy(reply.imports) and not _is_lazy(file.imports):
        annotated = {name for name in uses for use in uses[name] if use.kind == "annotation"}
        fitted.imports += [LAZY_ANNOTATIONS] * bool(
            annotated - BUILTINS or (annotated and not file.tree.body)
        )
    read = names_in(reply.text)[1]
    for_effect = (
        statement.node
        for statement in statements_in(reply.text)
        if statement.node and is_for_effect(statement, read)
    )
    for imported in (imported for imported in imported_by(*for_effect) if not has_import(file, imported)):
        if hides(file, imported):
            text = f"`{imported}` was left out, as it would hide the file's `{imported.name}`."
            fitted.omissions.append(Omission(text, needed=True))
        else:
            fitted.imports.append(imported)
    is_lazy = _is_lazy([*file.imports, *fitted.imports])
    local: dict[Function, list[Imported]] = {}
    renamed: list[tuple[Use, str]] = []
    for wanted in _wanted(reply, file, uses, offered, fitted.omissions):
        if has_import(file, wanted):
            continue
        places = [use for use in uses[wanted.name] if use.kind != "hint"]
        for_typing = file.typing_imports.get(wanted.name)
        is_same = for_typing and meaning_of(file, for_typing) == meaning_of(file, wanted)
        if is_same and is_lazy:
            places = [use for use in places if use.kind == "value"]
        at_load = any(not use.function for use in places)
        if not hides(file, wanted) or (is_same and at_load):
            fitted.imports.append(wanted)
            continue
        if at_load:
            spelling = _other_spelling(wanted, file, reply, fitted.imports)
            renamed += [(use, spelling) for use in places if _is_written_out(reply, use)]
            places = [use for use in places if not _is_written_out(reply, use)]
        for function in dict.fromkeys(use.function for use in places if use.function):
            local.setdefault(function, []).append(wanted)
    fitted.code = _rewritten(reply, renamed, local)
    return fitted


def hides(file: Module, wanted: Imported) -> bool:
    """Whether a name would mean something else to the file with this import at its top."""
    if wanted.member == "*":
        return wanted not in file.imports and bool(star_exports(wanted.module) & file.taken)
    in_force = imported_by(*file.binders.get(wanted.name, ()))
    is_same = any(meaning_of(file, other) == meaning_of(file, wanted) for other in in_force)
    return wanted.name in file.taken and not (is_same or has_import(file, wanted))


def _is_lazy(imports: Sequence[Imported]) -> bool:
    return any(replace(imported, alias="") == LAZY_ANNOTATIONS for imported in imports)


def _wanted(
    reply: Module, file: Module, uses: Container[str], offered: Mapping[str, str], omissions: list[Omission]
) -> list[Imported]:
    """An import for each name that the code uses, where the reply, the project or the file tells of one."""
    statements = [node for node in reply.tree.body if not isinstance(node, Import) and not is_method(node)]
    own = {name for node in statements for name in bound_by(node)} - {*offered}
    written = [imported for imported in imported_by(*reply.tree.body) if imported.module != "__future__"]
    itself = {file.name.removesuffix(".__init__"), file.name.rpartition(".")[2]}
    wanted = []
    for imported in written:
        if (
            imported.name not in uses
            or imported.name in own
            or (imported.member and file.absolute(imported.module) in itself)
        ):
            continue
        real = imported_by(*module_of(offered.get(imported.name, "")).body)
        # The model saw the function's header but not its module, so it could only guess that.
        is_guess = (
            imported.name in offered and imported.module.partition(".")[0] not in sys.stdlib_module_names
        )
        if (
            is_guess
            and imported.member
            and meaning_of(file, imported) not in [meaning_of(file, one) for one in real]
        ):
            omissions.append(
                Omission(f"`{imported}` was left out: the project's own `{imported.name}` is used.")
            )
        else:
            wanted.append(imported)
    read = {use.name for use in uses_in(reply.tree) if use.name in uses}
    unbound = read - own - {imported.name for imported in wanted}
    stars = [imported for imported in written if imported.member == "*" and imported not in file.imports]
    wanted += _spelled_out(stars, unbound - {*offered}, file, omissions)
    for name in sorted(unbound - {imported.name for imported in wanted}):
        if name in file.typing_imports:
            wanted.append(file.typing_imports[name])
        elif name not in file.taken:
            wanted += imported_by(*module_of(offered.get(name, "")).body)
    return list(dict.fromkeys(wanted))


def _spelled_out(
    stars: Sequence[Imported], names: set[str], file: Module, omissions: list[Omission]
) -> list[Imported]:
    """The names that star imports give to the code."""
    found = {name: star.module for star in stars for name in sorted(names & star_exports(star.module))}
    unknown = [star for star in stars if star.module not in HARMLESS_MODULES]
    undefined = sorted(names - {*found} - BUILTINS - file.taken)
    if len(unknown) == 1:
        found |= dict.fromkeys(undefined, unknown[0].module)
    if doubtful := sorted((names & OFTEN_HIDDEN | {*undefined}) - {*found}):
        text = f"was left out, as it could hide the file's names. The code may need its `{doubtful[0]}`."
        omissions += [Omission(f"`{star}` {text}", needed=True) for star in unknown]
    return [Imported(module, name) for name, module in found.items()]


def star_exports(name: str) -> set[str]:
    if name not in HARMLESS_MODULES:
        return set()
    module = importlib.import_module(name)
    return {*getattr(module, "__all__", (name for name in dir(module) if not name.startswith("_")))}


def meaning_of(file: Module, imported: Imported) -> tuple[str, str]:
    """The name, and the dotted path of what it is bound to."""
    module = (
        "typing" if imported.member and imported.module in TYPING_MODULES else file.absolute(imported.module)
    )
    path = f"{module}.{imported.member}" if imported.member else module if imported.alias else imported.name
    return imported.name, path


def has_import(file: Module, wanted: Imported) -> bool:
    binders = file.binders.get(wanted.name, [])
    if not binders:
        return replace(wanted, member="*") in file.imports and wanted.member == wanted.name
    # A binding that stands alone overrides those above it. Those in branches are alternatives.
    in_force = imported_by(*(binders[-1:] if binders[-1] in file.tree.body else binders))
    if wanted.member or wanted.alias:
        return any(meaning_of(file, other) == meaning_of(file, wanted) for other in in_force)
    loaded = any(f"{other.module}.".startswith(f"{wanted.module}.") for other in imported_by(*binders))
    return loaded and any(meaning_of(file, other) == meaning_of(file, wanted) for other in in_force)


def _other_spelling(wanted: Imported, file: Module, reply: Module, imports: list[Imported]) -> str:
    """For a decorator, a default or a constant, which no import inside a function can reach."""
    if (
        wanted.member
        and has_import(file, Imported(wanted.module))
        and wanted.module not in reply.binders.keys() - {wanted.name}
    ):
        return f"{wanted.module}.{wanted.member}"
    alias = f"_{wanted.name}"
    while alias in file.taken or re.search(rf"\b{alias}\b", reply.text):
        alias += "_"
    if wanted.member or wanted.alias:
        imports.append(replace(wanted, alias=alias))
    else:
        imports.append(Imported(wanted.name, alias=alias))
    return alias


def _is_written_out(reply: Module, use: Use) -> bool:
    """Before Python 3.12, a name inside an f-string may be given the wrong place."""
    line = reply.lines[use.node.lineno - 1].encode()
    return line[use.node.col_offset : use.node.end_col_offset] == use.name.encode()


def _rewritten(
    reply: Module, renamed: Sequence[tuple[Use, str]], local: Mapping[Function, Sequence[Imported]]
) -> str:
    lines = list(reply.lines)
    for use, spelling in sorted(renamed, key=lambda pair: -pair[0].node.col_offset):
        lines[use.node.lineno - 1] = text_before(lines, use.node) + spelling + text_after(lines, use.node)
    for function in sorted(local, key=lambda function: -function.lineno):
        first = (below_docstring(function) or function.body)[0]
        margin = lines[first_line(first) - 1].removesuffix(lines[first_line(first) - 1].lstrip())
        at = reply.start_with_comments(first)
        lines[at:at] = [line and margin + line for line in [*import_lines(local[function]), ""]]
    return "\n".join(lines)
