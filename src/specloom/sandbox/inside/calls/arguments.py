"""The arguments of a call by their names, which is how a recipe finds them in either version of the code.

`*args` is kept as a tuple under the name `*`, and `**kwargs` as a dict under `**`.
"""

from __future__ import annotations

import functools
from inspect import Parameter, Signature, signature
from typing import Any

Arguments = dict[str, Any]
REST, KEYWORDS = "*", "**"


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
    positional: list[Any] = []
    keywords: dict[str, Any] = {}
    parameters = list(taken.parameters.values())
    last_positional = -1
    for index, parameter in enumerate(parameters):
        name = name_of(parameter)
        is_required = (
            parameter.kind == Parameter.POSITIONAL_OR_KEYWORD and parameter.default is Parameter.empty
        )
        has_no_keyword = parameter.kind == Parameter.POSITIONAL_ONLY and name in arguments
        if is_required or has_no_keyword or (name == REST and arguments.get(REST)):
            last_positional = index
    for index, parameter in enumerate(parameters):
        name = name_of(parameter)
        if name == REST:
            positional += arguments.get(REST, ())
        elif name == KEYWORDS:
            keywords.update(arguments.get(KEYWORDS, {}))
        elif index <= last_positional:
            positional.append(arguments.get(name, parameter.default))
        elif name in arguments:
            keywords[name] = arguments[name]
    return positional, keywords
