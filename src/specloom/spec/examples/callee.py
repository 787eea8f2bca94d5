"""The function that is meant where an example gives only its inputs and its output."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass

from specloom.core.task import Example, Origin
from specloom.python.syntax import Function, defines, parse_expression, text_of
from specloom.spec.examples.parser import equality, raising
from specloom.spec.examples.results import stated_error, stated_value
from specloom.spec.examples.values import MAX_EXAMPLE_CHARACTERS, MISLEADING, as_code, is_value, top_level

NAMED = re.compile(r"(?:^|[,;\n]|\band\b)[ \t]*+([^\W\d]\w*+)(?:\[\])*[ \t]*+(?:=(?!=)|:)")
# The literals that an annotation admits. Any other annotation admits all.
LITERALS: dict[str, tuple[type, ...]] = {
    "bool": (bool,),
    "int": (int,),
    "float": (int, float),
    "str": (str,),
    "list": (list, tuple),
    "dict": (dict,),
}
# Its parameter's name, if given, and a value.
Argument = tuple[str, str]


@dataclass(frozen=True)
class Callee:
    name: str
    # None where the requirement gives no signature.
    node: Function | None = None
    # What a method is called on, such as `Solution()`.
    receiver: str = ""
    # The text allows the items of the result in any order.
    unordered: bool = False

    @property
    def parameters(self) -> list[ast.arg]:
        found = [*self.node.args.posonlyargs, *self.node.args.args] if self.node else []
        return found[1:] if found and found[0].arg in ("self", "cls") else found

    @property
    def names(self) -> list[str]:
        return [each.arg for each in [*self.parameters, *(self.node.args.kwonlyargs if self.node else ())]]

    def example(self, inputs: str, result: str, origin: Origin) -> Example | None:
        """`inputs` is values, with or without their names, or else a whole call."""
        inputs = as_code(inputs.strip()) if len(inputs) <= MAX_EXAMPLE_CHARACTERS else ""
        if re.match(rf"{re.escape(self.name)} ?\(.*\)$", inputs, re.DOTALL):
            inputs = inputs[inputs.index("(") + 1 : -1]
            arguments = _arguments(inputs) if inputs.strip() else []
        elif len(self.parameters) < 2 and MISLEADING.match(inputs):
            return None
        else:
            arguments = self._unpacked(_arguments(inputs))
        return None if arguments is None else self.example_for(arguments, result, origin)

    def example_for(self, arguments: Sequence[Argument], result: str, origin: Origin) -> Example | None:
        if (texts := self._bound(arguments)) is None:
            return None
        function = ".".join(filter(None, [self.receiver, self.name]))
        function = f"await {function}" if isinstance(self.node, ast.AsyncFunctionDef) else function
        call = f"{function}({', '.join(texts)})"
        if error := stated_error(result):
            return raising(call, error, origin)
        if not (value := stated_value(result)):
            return None
        returns = self.node.returns if self.node else None
        if returns and ast.unparse(returns) == "None" and value != "None":
            # The output is then the list that the function changed in place.
            if not (texts and self.parameters and texts[0][0] == value[0] == "["):
                return None
            changed = self.parameters[0].arg
            setup = f"{changed} = {texts[0]}\n{function}({', '.join([changed, *texts[1:]])})"
            return equality(changed, value, origin, setup)
        if not _admits(returns, value):
            return None
        if self.unordered and value.startswith("["):
            return equality(f"sorted({call})", f"sorted({value})", origin)
        return equality(call, value, origin)

    def _unpacked(self, arguments: list[Argument] | None) -> list[Argument] | None:
        """Brackets around several inputs are those of the call, unless the function takes one."""
        match arguments:
            case [("", only)] if len(self.parameters) != 1 and isinstance(parse_expression(only), ast.Tuple):
                return _arguments(only[1:-1])
        return arguments

    def _bound(self, arguments: Sequence[Argument]) -> list[str] | None:
        """The call's arguments, by position where they can be. None where they don't fit the signature."""
        if not all(
            is_value(parse_expression(value)) and not MISLEADING.match(value) for _, value in arguments
        ):
            return None
        if not self.node or (self.node.args.vararg and not self.parameters):
            return [value for _, value in arguments]
        names, positional = self.names, [each.arg for each in self.parameters]
        # A text's names often differ from the signature's. Their order then decides.
        given = {
            name if name in names else next(iter(positional[at:]), ""): value
            for at, (name, value) in enumerate(arguments)
        }
        required = positional[: len(positional) - len(self.node.args.defaults)]
        if "" in given or len(given) < len(arguments) or not given.keys() >= {*required}:
            return None
        if not all(
            _admits(each.annotation, given[each.arg]) for each in self.parameters if each.arg in given
        ):
            return None
        texts = []
        while positional and positional[0] in given:
            texts.append(given.pop(positional.pop(0)))
        return texts + [f"{name}={value}" for name, value in given.items()]


def callee_for(name: str, node: ast.stmt | None, home: ast.stmt | None = None) -> Callee | None:
    """`home` is a method's class. None where inputs alone can't make a call."""
    if isinstance(node, ast.ClassDef):
        public = [each for each in node.body if isinstance(each, Function) and each.name[0] != "_"]
        return callee_for(public[0].name, public[0], node) if len(public) == 1 else None
    function = node if isinstance(node, Function) else None
    if not isinstance(home, ast.ClassDef):
        return Callee(name, function)
    bases = {ast.unparse(base) for base in home.bases} - {"object"}
    has_state = bases or home.decorator_list or any(defines(each, "__init__") for each in home.body)
    return None if has_state else Callee(name, function, f"{home.name}()")


def _admits(annotation: ast.expr | None, value: str) -> bool:
    written = ast.unparse(annotation).strip("'") if annotation else ""
    # Puzzle sites write a tree or a linked list as a flat list, which is not what the function gets.
    if "Node" in written:
        return False
    types = LITERALS.get(written.partition("[")[0].lower()) if "|" not in written else None
    try:
        literal = ast.literal_eval(value)
    except (ValueError, TypeError, SyntaxError):
        return True
    return not types or literal is None or isinstance(literal, types)


def _arguments(text: str) -> list[Argument] | None:
    """Values that commas or line breaks separate, each perhaps after `name =`."""
    text = text.strip().rstrip(",;.")
    if text[:1] == "(" and NAMED.match(text[1:]) and text[-1] == ")":
        text = text[1:-1]
    names = list(NAMED.finditer(top_level(text)))
    ends = [*(found.start() for found in names), len(text)]
    positional = _values(text[: ends[0]]) if ends[0] else []
    named = [
        (found[1], text[found.end() : end].strip().rstrip(",;"))
        for found, end in zip(names, ends[1:], strict=True)
    ]
    # In `xs = 1, 2` it isn't clear whether there is one argument or two.
    if positional is None or not text or any(len(_values(value) or ()) != 1 for _, value in named):
        return None
    return [*(("", value) for value in positional), *named]


def _values(text: str) -> list[str] | None:
    for code in (f"f({text}\n)", f"f({text.replace(chr(10), ',')})"):
        match parse_expression(code):
            case ast.Call(func=ast.Name(), args=arguments, keywords=[]) if all(map(is_value, arguments)):
                lines = code.split("\n")
                return [text_of(lines, each) for each in arguments]
    return None
