"""What a test file takes from the code that it specifies."""

import ast
import sys
from pathlib import Path

from specloom.core.advice import advice
from specloom.core.errors import InputError
from specloom.project.target import Target
from specloom.python.syntax import module_of


def names_imported_by(tests: Path) -> list[tuple[str, str]]:
    """List each module and name that a test file takes with `from`, but for the standard library's."""
    if not tests.is_file():
        raise InputError(f"{tests} is not a file." + advice(" Give {tests} a pytest file."))
    imports = []
    for node in ast.walk(module_of(Target.read(tests).text)):
        if not (isinstance(node, ast.ImportFrom) and node.module):
            continue
        package = node.module.partition(".")[0]
        if package not in sys.stdlib_module_names and package != "pytest":
            imports += [(node.module, alias.name) for alias in node.names]
    return imports


def names_taken_from(module_file: Path, tests: Path) -> list[str]:
    """List the names that a test file imports from one module, or reads as its attributes."""
    module = module_file.stem
    names = [name for source, name in names_imported_by(tests) if source.rpartition(".")[2] == module]
    # A function may have its module's name, and its attributes are then not the module's.
    if module not in names:
        for node in ast.walk(module_of(Target.read(tests).text)):
            if (
                isinstance(node, ast.Attribute)
                and isinstance(node.value, ast.Name)
                and node.value.id == module
            ):
                names.append(node.attr)
    return list(dict.fromkeys(names))
