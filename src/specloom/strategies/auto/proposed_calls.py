"""Calls that a model makes up, where no example shows what the arguments look like."""

import ast
import itertools
from collections.abc import Sequence
from dataclasses import replace

from specloom.core.checks import Evaluate
from specloom.core.draft import Draft
from specloom.evidence.probing import run_probes
from specloom.python.syntax import Function, defines, module_of, parse_expression
from specloom.runtime.context import Context
from specloom.spec.examples.values import closing_bracket, is_value, straighten
from specloom.strategies.shared.asking import ask_in_words, prompt

MAX_PROPOSED = 4


def choose_probes(draft: Draft, context: Context) -> Draft:
    """The probes themselves wait for a program that passes, whose constants help to make them."""
    task = draft.task
    if task.kind != "function" or not draft.candidates:
        return draft
    if not (task.examples or task.has_claims or task.owner or context.options.completion) and task.name:
        with context.while_affordable("inputs"):
            code = draft.best.added if draft.best else ""
            message = prompt("inputs", draft, header=draft.signature)
            text = ask_in_words(context, "inputs", (message,), 80, f"1. {task.name}(")
            draft = replace(draft, proposed=tuple(fitted(read_calls(text, task.name), code, task.name)))
    return run_probes(draft, context)


def read_calls(text: str, name: str) -> list[Evaluate]:
    calls: dict[Evaluate, None] = {}
    for line in straighten(text).split("\n")[:40]:
        start = line.find(f"{name}(")
        end = closing_bracket(line, start + len(name)) if start >= 0 else None
        match parse_expression(line[start:end]) if end else None:
            case ast.Call(args=arguments, keywords=keywords) as call:
                if all(map(is_value, [*arguments, *(keyword.value for keyword in keywords)])):
                    calls[Evaluate(ast.unparse(call))] = None
    return list(calls)[:MAX_PROPOSED]


def fitted(calls: Sequence[Evaluate], code: str, name: str) -> list[Evaluate]:
    """Those that `code`'s function can take. A small model often writes a list's items as arguments."""
    function = next((node for node in module_of(code).body if defines(node, name)), None)
    if not isinstance(function, Function) or function.args.vararg:
        return list(calls)
    parameters = [parameter.arg for parameter in function.args.posonlyargs + function.args.args]
    most = len(parameters)
    kept = []
    for call in calls:
        node = parse_expression(call.expression)
        assert isinstance(node, ast.Call)
        if most == 1 < len(node.args):
            node.args = [ast.List(node.args)]
        # Another program, or the user's own, may name its parameters differently.
        named = {keyword.arg: keyword for keyword in node.keywords}
        for parameter in itertools.takewhile(named.__contains__, parameters[len(node.args) :]):
            node.args.append(named[parameter].value)
            node.keywords.remove(named[parameter])
        if most - len(function.args.defaults) - len(node.keywords) <= len(node.args) <= most:
            kept.append(Evaluate(ast.unparse(node)))
    return kept
