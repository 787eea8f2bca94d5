"""Random small projects, and random replies that change one of their functions.

Every function and method takes one int, `x`. Each module has the same names at its top, and a function that
uses them all, so that a reply which rebinds one of them always has something to break.
"""

import difflib
from dataclasses import dataclass, replace
from textwrap import indent

from fakes import fenced

# The folder that holds the modules, and the start of their dotted names.
LAYOUTS = (("", ""), ("depot/", "depot."), ("src/depot/", "depot."))
MODULE_NAMES = ("stock", "freight", "billing")
WORDS = "toll levy bonus rebate margin quota weight volume delay rank score tariff credit excess".split()
STUB = "raise NotImplementedError"
DECORATOR = '''\
def checked(function):
    """Refuse a negative number."""

    @functools.wraps(function)
    def wrapper(*arguments):
        if arguments[-1] < 0:
            raise ValueError("negative")
        return function(*arguments)

    return wrapper
'''
USES_EVERY_NAME = (
    "floor(x / 4) + datetime.date(2021, 3, 1 + x % 28).weekday() + abs(x - 20) + _scale(x) + BASE"
)


@dataclass(frozen=True)
class Function:
    name: str
    body: str
    # The class whose method it is.
    owner: str = ""
    is_decorated: bool = False
    annotation: str = ""

    @property
    def qualified_name(self):
        return f"{self.owner}.{self.name}" if self.owner else self.name

    def call(self, argument, prefix=""):
        owner = f"{self.owner}(3)." if self.owner else ""
        return f"{prefix}{owner}{self.name}({argument})"

    def returning(self, template):
        """The same function, with its result put in the template's place for it."""
        return replace(self, body="return " + template.format(self.body.removeprefix("return ")))

    def render(self):
        parameters = f"self, x{self.annotation}" if self.owner else f"x{self.annotation}"
        text = f"def {self.name}({parameters}):\n    {self.body}\n"
        if self.is_decorated:
            text = f"@checked\n{text}"
        return indent(text, "    ") if self.owner else text


@dataclass(frozen=True)
class Module:
    name: str
    path: str
    imports: tuple[str, ...]
    base: int
    functions: tuple[Function, ...]

    def with_function(self, function):
        """Replace the function of that name, or add it."""
        if all(old.name != function.name for old in self.functions):
            return replace(self, functions=(*self.functions, function))
        functions = [function if old.name == function.name else old for old in self.functions]
        return replace(self, functions=tuple(functions))

    def render(self):
        parts = ["\n".join(self.imports) + f"\n\nBASE = {self.base}\n", DECORATOR]
        parts += [function.render() for function in self.functions if not function.owner]
        methods = [function for function in self.functions if function.owner]
        if methods:
            header = (
                f"class {methods[0].owner}:\n    def __init__(self, size: int):\n        self.size = size\n"
            )
            parts.append("\n".join([header, *(method.render() for method in methods)]))
        return "\n\n".join(parts)


def draw_modules(random):
    """Two or three modules, each of which may call those before it."""
    folder, package = random.choice(LAYOUTS)
    words = random.sample(WORDS, len(WORDS))
    modules = []
    for name in MODULE_NAMES[: random.randint(2, 3)]:
        imports = ["import datetime", "import functools", "from math import floor"]
        terms = ["x % 5", "x // 3", "x * x"]
        if modules:
            other = random.choice(modules)
            imported = random.choice([function for function in other.functions[2:] if not function.owner])
            imports.append(f"\nfrom {other.name} import {imported.name}")
            terms.append(imported.call("x"))
        functions = [
            Function("_scale", f"return x * {random.randint(2, 6)}"),
            Function(f"{name}_summary", f"return {' + '.join([USES_EVERY_NAME, *terms[3:]])}"),
        ]
        for owner in ("", "", f"{name.title()}Meter", f"{name.title()}Meter")[: random.randint(2, 4)]:
            own_term = "self.size" if owner else random.randint(11, 40)
            body = f"return x * {random.randint(2, 9)} + {random.choice(terms)} + {own_term}"
            function = Function(words.pop(), body, owner, random.random() < 0.3, random.choice(["", ": int"]))
            functions.append(function)
            if not owner:
                terms.append(function.call("x"))
        base = random.randint(50, 90)
        modules.append(Module(package + name, f"{folder}{name}.py", tuple(imports), base, tuple(functions)))
    return modules


def list_files(modules):
    files = {"pyproject.toml": '[tool.pytest.ini_options]\npythonpath = [".", "src"]\n'}
    for module in modules:
        files[module.path] = module.render()
        if "/" in module.path:
            files[f"{module.path.rpartition('/')[0]}/__init__.py"] = ""
    return files


def keep_right(module, target):
    return module


def be_wrong(module, target):
    return module.with_function(target.returning("{} + 1"))


def be_right_in_part(module, target):
    return module.with_function(target.returning("{} if x < 6 else 0"))


def add_untested_function(module, target):
    return module.with_function(Function("spare", "return x[0]"))


def add_untested_helper(module, target):
    module = module.with_function(Function("_bulk", "return x[0]"))
    return module.with_function(target.returning("_bulk(x) if x > 500 else {}"))


def change_another_function(module, target):
    return module.with_function(module.functions[1].returning("{} - 1"))


def rebind_imported_module(module, target):
    module = replace(module, imports=(*module.imports, "from datetime import datetime"))
    return module.with_function(target.returning("{} + datetime.min.hour"))


def rebind_imported_function(module, target):
    module = replace(module, imports=(*module.imports, "from math import ceil as floor"))
    return module.with_function(target.returning("floor({} - 0.5)"))


def shadow_builtin(module, target):
    return module.with_function(Function("abs", "return x")).with_function(target.returning("abs({})"))


def shadow_imported_function(module, target):
    return module.with_function(Function("floor", "return x")).with_function(target.returning("floor({})"))


def shadow_helper(module, target):
    return module.with_function(Function("_scale", "return x")).with_function(target.returning("_scale({})"))


def shadow_constant(module, target):
    return replace(module, base=0).with_function(target.returning("{} + BASE"))


def drop_decorator(module, target):
    return module.with_function(replace(target, is_decorated=False))


def write_definitions(old, new):
    parts = [f"{line}\n" for line in new.imports if line not in old.imports]
    if new.base != old.base:
        parts.append(f"BASE = {new.base}\n")
    for function in new.functions:
        if function not in old.functions:
            header = f"class {function.owner}:\n" if function.owner else ""
            parts.append(header + function.render())
    return f"{new.path}\n" + fenced("\n\n".join(parts).rstrip())


def write_whole_file(old, new):
    return f"{new.path}\n" + fenced(new.render().rstrip())


def write_diff(old, new):
    sides = (old.render().splitlines(keepends=True), new.render().splitlines(keepends=True))
    return f"```diff\n{''.join(difflib.unified_diff(*sides, f'a/{old.path}', f'b/{new.path}'))}```"


def write_search_blocks(old, new):
    before, after = old.render().splitlines(keepends=True), new.render().splitlines(keepends=True)
    blocks = []
    for hunk in difflib.SequenceMatcher(None, before, after, autojunk=False).get_grouped_opcodes(2):
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
        search, replacement = "".join(before[old_start:old_end]), "".join(after[new_start:new_end])
        block = f"<<<<<<< SEARCH\n{search}=======\n{replacement}>>>>>>> REPLACE"
        blocks.append(f"{new.path}\n{fenced(block)}")
    return "\n\n".join(blocks)
