"""Strategies for whole calls of a function, and for the variables of a property."""

import ast
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from hypothesis import strategies as st

from specloom.core.cached import cached_property
from specloom.core.checks import Evaluate
from specloom.inputs.annotations import AnnotationReader
from specloom.inputs.constants import Constants
from specloom.inputs.guessing import keys_read
from specloom.inputs.relating import Codes, with_related
from specloom.inputs.shapes import Shape, ShapeReader, literal_of, written_collection
from specloom.inputs.templates import OPTIONAL, RECEIVER, Callee, Slot, Template, from_example, from_signature
from specloom.inputs.values import Code, Values
from specloom.python.syntax import names_in, parse_expression
from specloom.spec.properties import Property

MOST_TEMPLATES, LONGEST_EXAMPLE, SHARED_CHARACTERS = 12, 2_000, 2
ORDER = re.compile(r"(?i)sorted|ordered|ascending|increasing|bisect|binary")
# The code in each slot of a template, and that of each optional argument.
Filling = tuple[tuple[str, ...], Mapping[str, str]]


@dataclass(frozen=True)
class Calls:
    callee: Callee
    annotations: AnnotationReader
    # The code of each example.
    examples: Sequence[str]
    constants: Constants
    description: str
    # Adds rarer inputs: zero, booleans among integers, whole alphabets, related arguments and `**kwargs`.
    # A benchmark's problems go without, so that their runs stay comparable with earlier ones.
    is_thorough: bool = False

    @cached_property
    def templates(self) -> list[Template]:
        """Empty where some argument has neither an example nor an annotation that can be made."""
        valid = [template for template in self._from_examples if not template.is_refused][:MOST_TEMPLATES]
        return valid or ([] if self.unknown else [from_signature(self.callee)])

    @property
    def unknown(self) -> list[str]:
        """The parameters for which the signature alone gives no value."""
        names = (slot.parameter for slot in from_signature(self.callee).slots)
        return [name for name in dict.fromkeys(names) if not _has_values(self._declared(name))]

    @property
    def given(self) -> list[Evaluate]:
        """The examples' own calls, spelled as generated ones are."""
        return [
            self._call(
                example, (tuple(ast.unparse(slot.sample) for slot in example.slots if slot.sample), {})
            )
            for example in self._from_examples
        ]

    def recipe(self, claim: Property | None) -> object:
        """All that the inputs depend on. Each try at a change may give an annotated class other fields."""
        node = self.callee.node
        names = [RECEIVER, *(part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg))]
        return (
            self.callee.member.name,
            ast.unparse(node.args),
            self.callee.has_result,
            *self.examples,
            self.constants,
            list(map(self._declared, names)),
            claim and (claim.text, list(map(self._annotated, claim.declared.values()))),
        )

    def strategy(self, is_wide: bool) -> st.SearchStrategy[Evaluate]:
        """Make a strategy for whole calls."""
        values = self._values(is_wide, guesses=is_wide)
        return st.one_of(*(self._calls(template, values) for template in self.templates))

    def lacking_for(self, claim: Property) -> list[str]:
        """Its variables for which no value can be made."""
        given = {slot.parameter for template in self.templates for slot in template.slots}
        if self.templates:
            given |= {parameter.arg for parameter, default in self.callee.parameters if default}
            if keywords := self.callee.node.args.kwarg:
                given.add(keywords.arg)
        lacking = [name for name in claim.parameters if name not in given]
        declared = {name: self._annotated(node) for name, node in claim.declared.items()}
        return lacking + [name for name, shape in declared.items() if not _has_values(shape)]

    def instances(self, claim: Property, is_wide: bool) -> st.SearchStrategy[Evaluate]:
        """The property as an expression, after statements that bind its variables."""
        # A crash on a guess would break the property.
        values = self._values(is_wide, guesses=False)
        shapes = {
            name: self._reader(is_wide).shape_of(self._samples_of(name, node), self._annotated(node))
            for name, node in claim.declared.items()
        }
        known = list(filter(None, shapes.values()))
        declared = self._related(st.tuples(*map(values.of, known)), known, is_wide)
        arguments = [self._bindings(template, claim.parameters, values) for template in self.templates]

        def instance(bound: list[str], codes: Codes) -> Evaluate:
            own = [f"{name} = {code}" for name, code in zip(shapes, codes, strict=True)]
            return self._imported([*bound, *own], claim.expression)

        return st.builds(instance, st.one_of(*arguments) if claim.parameters else st.just([]), declared)

    @cached_property
    def _from_examples(self) -> list[Template]:
        short = (code for code in self.examples if len(code) <= LONGEST_EXAMPLE)
        return list(filter(None, (from_example(self.callee, code) for code in short)))

    def _calls(self, template: Template, values: Values) -> st.SearchStrategy[Evaluate]:
        return self._fillings(template, values).map(lambda filling: self._call(template, filling))

    def _call(self, template: Template, filling: Filling) -> Evaluate:
        setup = [_filled(text, filling) for text in (template.setup, template.action)]
        return self._imported(setup, _filled(template.expression, filling))

    def _bindings(
        self, template: Template, names: Sequence[str], values: Values
    ) -> st.SearchStrategy[list[str]]:
        defaults = {
            argument.arg: ast.unparse(default) for argument, default in self.callee.parameters if default
        }
        rest, keywords = self.callee.node.args.vararg, self.callee.node.args.kwarg
        named = {"", RECEIVER, rest and rest.arg, *(parameter.arg for parameter, _ in self.callee.parameters)}

        def statements(filling: Filling) -> list[str]:
            given = [(slot.parameter, code) for slot, code in zip(template.slots, filling[0], strict=True)]
            codes = {**defaults, **filling[1], **dict(given)}
            if rest:
                codes[rest.arg] = f"({''.join(f'{code}, ' for name, code in given if name == rest.arg)})"
            if keywords:
                pairs = [(repr(name), code) for name, code in codes.items() if name not in named]
                codes[keywords.arg] = written_collection("dict", pairs)
            own = [f"{name} = {codes[name]}" for name in names if codes[name] != name]
            return list(dict.fromkeys([_filled(template.setup, filling), *own]))

        return self._fillings(template, values).map(statements)

    def _fillings(self, template: Template, values: Values) -> st.SearchStrategy[Filling]:
        is_wide, given = values.is_wide, {slot.parameter for slot in template.slots}
        shapes = [self._shape_of(slot, is_wide) for slot in template.slots]
        drawn = [
            self._slot(slot, shape, template, values)
            for slot, shape in zip(template.slots, shapes, strict=True)
        ]
        slots = self._related(st.tuples(*drawn), shapes, is_wide)
        optional: dict[str, Code] = {}
        for parameter, default in self.callee.parameters:
            if default and parameter.arg not in given and parameter not in self.callee.node.args.posonlyargs:
                known = self._samples_of(parameter.arg)
                if literal_of(default) not in (None, ...):
                    known.append(default)
                if shape := self._reader(is_wide).shape_of(known, self._declared(parameter.arg)):
                    optional[parameter.arg] = st.one_of(st.just(""), values.of(shape))
        for key, shape in self._further_keywords(values).items():
            if key not in given:
                optional[key] = st.one_of(st.just(""), values.of(shape))
        keywords = st.fixed_dictionaries(optional).map(
            lambda codes: {name: code for name, code in codes.items() if code}
        )
        return st.tuples(slots if is_wide else slots.map(lambda codes: self._tied(template, codes)), keywords)

    def _related(
        self, codes: st.SearchStrategy[Codes], shapes: Sequence[Shape], is_wide: bool
    ) -> st.SearchStrategy[Codes]:
        return with_related(codes, shapes, is_wide) if self.is_thorough else codes

    def _further_keywords(self, values: Values) -> dict[str, Shape]:
        """Give the keys for `**kwargs`: those of the examples and those that the body reads, or else two."""
        node = self.callee.node
        if not (self.is_thorough and node.args.kwarg):
            return {}
        named = {argument.arg for argument in ast.walk(node.args) if isinstance(argument, ast.arg)}
        shown = [slot.parameter for template in self.templates for slot in template.slots]
        keys = [key for key in (*shown, *keys_read(node, node.args.kwarg.arg)) if key and key not in named]
        declared = self._annotated(node.args.kwarg.annotation) or (Shape("int") if values.guesses else None)
        shapes = {}
        for key in keys or [key for key in ("a", "b") if key not in named]:
            if shape := self._reader(values.is_wide).shape_of(self._samples_of(key), declared):
                shapes[key] = shape
        return shapes

    def _shape_of(self, slot: Slot, is_wide: bool) -> Shape:
        reader = replace(self._reader(is_wide), alike=slot.alike)
        if slot.sample and (slot.alike or not slot.parameter):
            shape = reader.shape_of([slot.sample], None)
        else:
            shape = reader.shape_of(self._samples_of(slot.parameter), self._declared(slot.parameter))
        assert shape
        return shape

    def _slot(self, slot: Slot, shape: Shape, template: Template, values: Values) -> Code:
        if not slot.sample or len(template.slots) == 1:
            return values.of(shape)
        # Where several values must fit together, some are best left as they are.
        kept, is_varied = ast.unparse(slot.sample), st.sampled_from([True, bool(slot.parameter), False])
        return st.builds(lambda varies, code: code if varies else kept, is_varied, values.of(shape))

    def _tied(self, template: Template, codes: tuple[str, ...]) -> tuple[str, ...]:
        """Lists stay as long as each other, and a number stays a list's length, if so in every example."""
        tied, places = list(codes), {slot.parameter: at for at, slot in enumerate(template.slots)}
        for one, other in (
            (places[one], places[other]) for one, other in self._ties if {one, other} <= {*places}
        ):
            first, second = (parse_expression(tied[at]) for at in (one, other))
            if isinstance(first, ast.List) and isinstance(second, ast.List):
                count = min(len(first.elts), len(second.elts))
                tied[one], tied[other] = (
                    ast.unparse(ast.List(node.elts[:count])) for node in (first, second)
                )
            elif isinstance(first, ast.List):
                tied[other] = str(len(first.elts))
        return tuple(tied)

    @cached_property
    def _ties(self) -> list[tuple[str, str]]:
        rows = [
            {
                slot.parameter: literal_of(slot.sample)
                for slot in template.slots
                if slot.sample and slot.parameter
            }
            for template in self.templates
        ]

        def is_tied(one: object, other: object) -> bool:
            return isinstance(one, list) and len(one) == (len(other) if isinstance(other, list) else other)

        pairs = itertools.permutations(rows[0], 2)
        return [
            (one, other) for one, other in pairs if all(is_tied(row.get(one), row.get(other)) for row in rows)
        ]

    def _samples_of(self, parameter: str, annotation: ast.expr | None = None) -> list[ast.expr]:
        """With an `annotation`, only those of a kind that it allows."""
        slots = (slot for template in self.templates for slot in template.slots)
        found = [
            slot.sample for slot in slots if slot.parameter == parameter and slot.sample and not slot.alike
        ]
        if not (declared := self._annotated(annotation)):
            return found
        kinds = {option.kind for option in declared.options}
        return [sample for sample in found if type(literal_of(sample)).__name__ in kinds]

    def _declared(self, name: str) -> Shape | None:
        if name == RECEIVER and (owner := self.callee.member.owner):
            return self.annotations.instance_of(owner)
        parameters = [*(parameter for parameter, _ in self.callee.parameters), self.callee.node.args.vararg]
        annotations = {parameter.arg: parameter.annotation for parameter in parameters if parameter}
        return self._annotated(annotations.get(name))

    def _annotated(self, node: ast.expr | None) -> Shape | None:
        return self.annotations.shape_of(node, self.callee.member.path)

    def _values(self, is_wide: bool, guesses: bool) -> Values:
        """The arguments share a few characters, so that one text can be found in another."""
        samples = (slot.sample for template in self.templates for slot in template.slots if slot.sample)
        texts = [text for text in map(literal_of, samples) if isinstance(text, str)]
        shared = (character for text in texts for character in text[:SHARED_CHARACTERS])
        words = tuple(dict.fromkeys([*self.constants.words, *shared]))
        return Values(replace(self.constants, words=words), is_wide, guesses, self.is_thorough)

    def _reader(self, is_wide: bool) -> ShapeReader:
        return ShapeReader(is_wide, bool(ORDER.search(f"{self.callee.node.name} {self.description}")))

    def _imported(self, setup: Sequence[str], expression: str) -> Evaluate:
        code, imports = "\n".join(filter(None, setup)), self.annotations.imports
        used = sorted(names_in(f"{code}\n{expression}")[1] & {*imports}) if imports else ()
        return Evaluate(expression, "\n".join(filter(None, [*(imports[name] for name in used), code])))


def _has_values(shape: Shape | None) -> bool:
    """More than an empty collection."""
    return bool(shape and (shape.parts or shape.kind not in ("list", "tuple", "set", "dict")))


def _filled(text: str, filling: Filling) -> str:
    codes, keywords = filling

    def code_for(found: re.Match[str]) -> str:
        if found[1]:
            return codes[int(found[1])]
        if not keywords:
            return ""
        return (found[2] or "") + ", ".join(f"{name}={code}" for name, code in keywords.items())

    return re.sub(rf"\b__(\d+)__|(, )?\*\*{OPTIONAL}", code_for, text)
