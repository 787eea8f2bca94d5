"""Calls to try a program on: variations of its examples, and those that a model proposed."""

import ast
import itertools
from collections.abc import Iterator, Sequence

from specloom.core.checks import Evaluate
from specloom.core.draft import Probe
from specloom.core.task import Example
from specloom.python.syntax import Function, defines, module_of, parse, parse_expression
from specloom.spec.examples.parser import source_of
from specloom.spec.examples.values import closing_bracket, is_value, straighten

MAX_PROBES = 14
MAX_PROPOSED = 4
LONGEST_CALL = 400
# Past this, a neighbouring number may cost a slow but right program its time.
LARGEST_VARIED = 10_000


def call_in(example: Example) -> Evaluate | None:
    """What an example compares, without the value that it expects."""
    match parse(source_of(example)):
        case ast.Module(body=[*setup, ast.Assert(test=test)]):
            expression = test.left if isinstance(test, ast.Compare) else test
            kept = [each for each in setup if not isinstance(each, ast.Assert | ast.With)]
            return Evaluate(ast.unparse(expression), ast.unparse(ast.Module(kept, [])))
    return None


def probes_from(examples: Sequence[Example], proposed: Sequence[Evaluate] = ()) -> tuple[Probe, ...]:
    """The proposed calls, then variations in turn from each seed, so that a few cover them all."""
    known = [call for example in examples if (call := call_in(example))]
    seeds = [call for call in [*known, *proposed] if len(call.setup + call.expression) <= LONGEST_CALL]
    rounds = itertools.zip_longest(*(_variations(seed) for seed in seeds[:6]))
    found = {call: Probe(call, _has_edge(call)) for call in proposed}
    for probe in filter(None, itertools.chain.from_iterable(rounds)):
        found.setdefault(probe.call, probe)
    return tuple(probe for call, probe in found.items() if call not in known)[:MAX_PROBES]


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
    parameters = [each.arg for each in function.args.posonlyargs + function.args.args]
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


def in_place(call: Evaluate) -> Evaluate:
    """For a function that returns nothing: what becomes of its first argument."""
    match parse_expression(call.expression):
        case ast.Call(args=[ast.List() | ast.Dict() | ast.Set() as first, *_]) as node if not call.setup:
            node.args[0] = ast.Name("items")
            return Evaluate("items", f"items = {ast.unparse(first)}\n{ast.unparse(node)}")
    return call


def _tree(call: Evaluate) -> ast.Module:
    return module_of(f"{call.setup}\n{call.expression}")


def _arguments(tree: ast.AST) -> list[tuple[ast.expr, object]]:
    """The literals that are passed to a call or assigned to a name."""
    places: list[ast.expr] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and not is_value(node):
            places += [*node.args, *(keyword.value for keyword in node.keywords)]
        elif isinstance(node, ast.Assign):
            places.append(node.value)
    found = []
    for place in places:
        try:
            found.append((place, ast.literal_eval(place)))
        except (ValueError, TypeError):
            continue
    return found


def _has_edge(call: Evaluate) -> bool:
    values = [value for _, value in _arguments(_tree(call)) if not isinstance(value, bool)]
    return any(not value or (isinstance(value, int | float) and value < 0) for value in values)


def _variations(seed: Evaluate) -> Iterator[Probe]:
    values = [value for _, value in _arguments(_tree(seed))]
    # Arguments are often tied by a length, which varying one of them alone would break.
    sizes = [len(value) for value in values if isinstance(value, str | list | tuple)]
    sizes += [value for value in values if type(value) is int]
    each_argument = [[(index, *varied) for varied in _varied(value)] for index, value in enumerate(values)]
    for index, value, edge in filter(
        None, itertools.chain.from_iterable(itertools.zip_longest(*each_argument))
    ):
        old = values[index]
        if value != old:
            tied = _size(value) != _size(old) and sizes.count(_size(old) or -1) > 1
            call = _with_argument(seed, index, value)
            yield Probe(call, edge or tied or _has_edge(call))


def _size(value: object) -> int | None:
    return len(value) if isinstance(value, str | list | tuple) else value if type(value) is int else None


def _with_argument(seed: Evaluate, index: int, value: object) -> Evaluate:
    tree = _tree(seed)
    old, new = _arguments(tree)[index][0], parse_expression(repr(value))

    class Swap(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST | None:
            return new if node is old else self.generic_visit(node)

    Swap().visit(tree)
    return Evaluate(ast.unparse(tree.body[-1]), ast.unparse(ast.Module(tree.body[:-1], [])))


def _varied(value: object) -> list[tuple[object, bool]]:
    """Other values of the same kind, each with whether it lies at an edge."""
    match value:
        case bool():
            return [(not value, False)]
        case int() if abs(value) <= LARGEST_VARIED:
            return [(value + 1, False), (0, True), (value - 1, False), (1, True), (-value, True)]
        case float() if abs(value) < 1e300:
            return [(value + 0.25, False), (0.0, True), (round(value / 2, 6), False), (-value, True)]
        case str() if value:
            # Text often has a format, which any change may break.
            texts = [
                f"{value} {value}" if " " in value else value * 2,
                "",
                value[:-1],
                value.swapcase(),
                value[0],
            ]
            return [(text, not value.replace(" ", "").isalpha() or len(text) < 2) for text in texts]
        case list() | tuple() if value:
            kind, items = type(value), list(value)
            shifted = [each + 1 if type(each) is int else each for each in items]
            negated = [-each if type(each) in (int, float) else each for each in items]
            ordinary = [items[::-1], [*items, items[0]], shifted, items[:-1]]
            varied = [(kind(each), len(each) < 2) for each in ordinary]
            return [varied[0], (kind(), True), *varied[1:], (kind(items[:1]), True), (kind(negated), True)]
        case dict() if value:
            return [(dict(reversed(value.items())), False), ({}, True), (dict([*value.items()][:1]), True)]
    return []
