"""The arguments of a call by their names, which is how a recipe finds them in either version of the code.

`*args` is kept as a tuple under the name `*`, and `**kwargs` as a dict under `**`.
"""

from __future__ import annotations

import functools
from inspect import Parameter, Signature, signature
from typing import Any

Arguments = dict[str, Any]
REST, KEYWORDS = "*", "**"
# By a signature's id, since its defaults may not be hashable. Each is kept with the signature itself.
_layouts: dict[int, tuple[Signature, list[tuple[str, bool, bool, Any]]]] = {}


@functools.lru_cache(maxsize=1024)
def signature_of(function: Any, has_receiver: bool) -> Signature:
    """Give a function's own signature, without `self` or `cls`."""
    found = signature(function, follow_wrapped=False)
    parameters = list(found.parameters.values())
    if has_receiver and parameters and parameters[0].kind != Parameter.VAR_POSITIONAL:
        return found.replace(parameters=parameters[1:])
    return found


def name_of(parameter: Parameter) -> str:
    if parameter.kind == Parameter.VAR_POSITIONAL:
        return REST
    return KEYWORDS if parameter.kind == Parameter.VAR_KEYWORD else parameter.name


def name_arguments(taken: Signature, positional: Any, keywords: Any) -> Arguments:
    """Raises `TypeError` if they don't fit the signature."""
    bound = taken.bind(*positional, **keywords).arguments
    return {name_of(taken.parameters[name]): value for name, value in bound.items()}


def defaults_of(taken: Signature) -> Arguments:
    """Give what each optional parameter gets where a call leaves it out."""
    defaults: Arguments = {}
    for parameter in taken.parameters.values():
        name = name_of(parameter)
        if name in (REST, KEYWORDS):
            defaults[name] = () if name == REST else {}
        elif parameter.default is not Parameter.empty:
            defaults[name] = parameter.default
    return defaults


def spread(taken: Signature, arguments: Arguments) -> tuple[list[Any], dict[str, Any]]:
    """Lay arguments out for a call: by position where they are required or must be, and else by keyword."""
    parameters = _layout_of(taken)
    last_positional = -1
    for index, (name, is_required, has_keyword, _) in enumerate(parameters):
        if is_required or (not has_keyword and name in arguments and (name != REST or arguments[REST])):
            last_positional = index
    positional: list[Any] = []
    keywords: dict[str, Any] = {}
    for index, (name, _, _, default) in enumerate(parameters):
        if name == REST:
            positional += arguments.get(REST, ())
        elif name == KEYWORDS:
            keywords.update(arguments.get(KEYWORDS, {}))
        elif index <= last_positional:
            positional.append(arguments.get(name, default))
        elif name in arguments:
            keywords[name] = arguments[name]
    return positional, keywords


def _layout_of(taken: Signature) -> list[tuple[str, bool, bool, Any]]:
    """Give each parameter's name, whether it is required and has a keyword, and its default."""
    if id(taken) not in _layouts:
        layout = []
        for parameter in taken.parameters.values():
            has_keyword = (
                parameter.kind >= Parameter.KEYWORD_ONLY or parameter.kind == Parameter.POSITIONAL_OR_KEYWORD
            )
            is_required = (
                parameter.kind <= Parameter.POSITIONAL_OR_KEYWORD and parameter.default is Parameter.empty
            )
            layout.append((name_of(parameter), is_required, has_keyword, parameter.default))
        _layouts[id(taken)] = (taken, layout)
    return _layouts[id(taken)][1]
