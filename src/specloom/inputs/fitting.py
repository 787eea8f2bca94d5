"""Telling whether a value that was made by mutation is still of its parameter's type."""

import ast
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from specloom.inputs.annotations import AnnotationReader
from specloom.inputs.sampling import parameters_in
from specloom.inputs.shapes import HOLE, Shape, ShapeReader, literal_of
from specloom.inputs.starting_calls import WrittenCall, arguments_by_name
from specloom.python.codebase import Codebase
from specloom.python.members import Member
from specloom.python.syntax import parse_expression

MOST_SAMPLES = 40
TYPES: dict[str, tuple[type, ...]] = {
    "int": (int, bool),
    "float": (float, int),
    "str": (str,),
    "bytes": (bytes,),
    "list": (list,),
    "tuple": (tuple,),
    "set": (set,),
    "dict": (dict,),
}


def shapes_of_parameters(
    codebase: Codebase, member: Member, calls: Sequence[WrittenCall]
) -> dict[str, Shape]:
    """Read each parameter's shape from its annotation and from some valid calls."""
    parameters = [parameter for parameter in parameters_in(member) if parameter.passing not in ("*", "**")]
    samples: dict[str, list[ast.expr]] = defaultdict(list)
    for call in calls[:: 1 + len(calls) // MOST_SAMPLES]:
        for name, code in arguments_by_name(call, parameters).items():
            node = parse_expression(code)
            if node and literal_of(node) is not ...:
                samples[name].append(node)
    annotations, shapes = AnnotationReader(codebase, member.path), {}
    for parameter in parameters:
        declared = annotations.shape_of(parameter.annotation, member.path)
        if shape := ShapeReader(is_wide=True).shape_of(samples[parameter.name], declared):
            shapes[parameter.name] = shape
    return shapes


def fits(value: Any, shape: Shape) -> bool:
    """Tell whether plain data has a shape: its kinds of item, a tuple's length, or one of its literals."""
    if shape.kind == "union":
        return any(fits(value, option) for option in shape.parts)
    if shape.kind == "choice":
        return repr(value) in shape.seen
    if shape.kind == "form":
        return _fits_form(value, shape)
    if type(value) not in TYPES[shape.kind]:
        return False
    if not shape.parts:
        return True
    if isinstance(value, dict):
        return all(fits(key, shape.parts[0]) and fits(item, shape.parts[1]) for key, item in value.items())
    return all(fits(item, shape.parts[0]) for item in value)


def _fits_form(value: Any, shape: Shape) -> bool:
    """A form is a row, a record or a call. No plain data is the last of these."""
    node = parse_expression(shape.form.replace(HOLE, "0"))
    empty: Any = literal_of(node) if node else ...
    if type(value) is not type(empty) or len(value) != len(empty):
        return False
    if isinstance(value, dict):
        if value.keys() != empty.keys():
            return False
        value = [value[key] for key in empty]
    return all(map(fits, value, shape.parts))
