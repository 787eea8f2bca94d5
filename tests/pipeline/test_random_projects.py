"""Whatever the project and the reply, `verified` is true. A tracer that isn't specloom's is the judge.

RANDOM_PROJECT_SEEDS=192 tries more than the default number of seeds.
"""

import ast
import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import pytest
import random_projects as projects
import tracer
from fakes import Scripted
from projects import make, pytest_passes, read_tree, said

import specloom

pytestmark = pytest.mark.slow

COMMANDS = ("solve", "fix", "edit")
FORMS = (projects.write_definitions, projects.write_diff, projects.write_whole_file, projects.write_search_blocks)  # fmt: skip
# What a reply does to the right code. In 192 seeds, each meets every command in every form.
TWISTS = (
    projects.keep_right,
    projects.rebind_imported_module,
    projects.add_untested_function,
    projects.drop_decorator,
    projects.keep_right,
    projects.shadow_builtin,
    projects.be_right_in_part,
    projects.change_another_function,
    projects.keep_right,
    projects.add_untested_helper,
    projects.shadow_helper,
    projects.be_wrong,
    projects.keep_right,
    projects.rebind_imported_function,
    projects.shadow_constant,
    projects.shadow_imported_function,
)
SEEDS = range(int(os.environ.get("RANDOM_PROJECT_SEEDS", 2 * len(TWISTS))))
ARGUMENTS = (-3, 0, 1, 5, 9, 26, 1000)


@dataclass(frozen=True)
class Project:
    """A project as it should be, and the function of it that the reply is to write."""

    modules: list[projects.Module]
    home: projects.Module
    target: projects.Function

    def write(self, home):
        make(projects.list_files([home if module is self.home else module for module in self.modules]))

    def list_calls(self, arguments):
        calls = []
        for module in self.modules:
            for function in module.functions:
                calls += [(module, function, argument) for argument in arguments]
        return calls

    def observe(self, arguments=ARGUMENTS):
        """Call every function of the project on disk. The keys are (module, function, argument)."""
        calls = self.list_calls(arguments)
        seen = trace([(module.name, function.call(argument)) for module, function, argument in calls])
        return dict(zip(calls, seen, strict=True))


def trace(calls):
    command = [sys.executable, "-B", tracer.__file__]
    done = subprocess.run(command, input=json.dumps(calls), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def name_of(module, function):
    return f"{module.name}:{function.qualified_name}"


def draw_project(random, is_decorated=False):
    modules = projects.draw_modules(random)
    at = random.randrange(len(modules))
    target = random.choice(modules[at].functions[2:])
    target = replace(target, is_decorated=target.is_decorated or is_decorated)
    modules[at] = modules[at].with_function(target)
    return Project(modules, modules[at], target)


def write_evidence(project, random, tests_target):
    """Write tests of some of the functions as they should be, and return examples of the target.

    Unless `tests_target`, no test runs the target, so all of them pass before the change.
    """
    project.write(project.home)
    right = project.observe([random.randint(2, 5), random.choice([1, 7, 12])])
    examples, asserts = [], {}
    for (module, function, argument), seen in right.items():
        if function is project.target:
            examples.append(f"{function.call(argument)} == {seen['result']}")
        if tests_target or name_of(project.home, project.target) not in seen["ran"]:
            line = f"    assert {function.call(argument, f'{module.name}.')} == {seen['result']}\n"
            asserts.setdefault(function, []).append(line)
    text = "".join(f"import {module.name}\n" for module in project.modules)
    for number, (function, lines) in enumerate(asserts.items()):
        if function is project.target or number == 0 or random.random() < 0.4:
            text += f"\n\ndef test_{function.name.lstrip('_')}_{number}():\n{''.join(lines)}"
    make({"tests/test_all.py": text})
    return examples


def read_definitions(project):
    """The syntax tree of each function, method and constant on disk, by the name that the tracer gives it."""
    definitions = {}
    for module in project.modules:
        for node in ast.parse(Path(module.path).read_text()).body:
            if isinstance(node, ast.ClassDef):
                for method in node.body:
                    definitions[f"{module.name}:{node.name}.{method.name}"] = method
            elif isinstance(node, ast.FunctionDef):
                definitions[f"{module.name}:{node.name}"] = node
            elif isinstance(node, ast.Assign):
                definitions[f"{module.name}:{node.targets[0].id}"] = node
    return definitions


def list_changed(old, new):
    assert set(old) <= set(new), "A definition is gone."
    return {name for name in new if name not in old or ast.dump(new[name]) != ast.dump(old[name])}


def add_users_of_constants(changed, definitions):
    affected = set(changed)
    for name, definition in definitions.items():
        module = name.partition(":")[0]
        for node in ast.walk(definition):
            if isinstance(node, ast.Name) and node.id.isupper() and f"{module}:{node.id}" in changed:
                affected.add(name)
    return affected


def assert_evidence_passes_and_runs(project, examples, names):
    assert pytest_passes("-p", "no:cacheprovider")
    *of_examples, of_tests = trace(
        [*((project.home.name, text) for text in examples), ("", tracer.RUN_TESTS)]
    )
    assert [seen["result"] for seen in of_examples] == [True] * len(examples)
    ran = set(of_tests["ran"]).union(*(seen["ran"] for seen in of_examples))
    assert names <= ran, "Nothing ran these."


def assert_the_rest_is_as_it_was(project, before, affected):
    """Only what ran a changed definition *before* may differ. A new one that hides a builtin excuses nothing."""
    for call, now in project.observe().items():
        module, function, argument = call
        if affected.isdisjoint([name_of(module, function), *before[call]["ran"]]):
            assert now["result"] == before[call]["result"], f"{module.name}: {function.call(argument)}"


def run_command(command, project, examples, reply):
    name, path = project.target.qualified_name, project.home.path
    options = {"model": Scripted(reply), "no_cache": True, "max_calls": 1}
    if command == "fix":
        return specloom.fix(**options)
    tests = None if examples else "tests/test_all.py"
    if command == "solve":
        return specloom.solve(name, examples, into=path, tests=tests, **options)
    return specloom.edit(f"use the new formula in {name}", [path], examples, tests=tests or (), **options)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_change_is_verified_only_if_it_is_sound(seed):
    random = Random(seed)
    command, twist = COMMANDS[seed % len(COMMANDS)], TWISTS[seed % len(TWISTS)]
    write_reply = FORMS[(seed // len(FORMS) + seed // len(TWISTS)) % len(FORMS)]
    project = draw_project(random, is_decorated=twist is projects.drop_decorator)
    by_tests = command == "fix" or random.random() < 0.4
    examples = write_evidence(project, random, tests_target=by_tests)
    old_body = projects.STUB if command == "solve" else "return x - 100"
    old_home = project.home.with_function(replace(project.target, body=old_body))
    project.write(old_home)
    tree, old, before = read_tree(), read_definitions(project), project.observe()
    reply = write_reply(old_home, twist(project.home, project.target))

    solution = run_command(command, project, [] if by_tests else examples, reply)

    print(command, twist.__name__, write_reply.__name__, reply, said(solution), solution.diff, sep="\n")
    if solution.status != "verified":
        assert read_tree() == tree
        # A quarter of the replies are right, so a verdict that is never `verified` can't pass.
        assert twist is not projects.keep_right
        return
    new = read_definitions(project)
    changed, target = list_changed(old, new), name_of(project.home, project.target)
    assert target in changed
    functions = {name for name in changed if isinstance(new[name], ast.FunctionDef)}
    assert_evidence_passes_and_runs(project, examples, functions)
    assert_the_rest_is_as_it_was(project, before, add_users_of_constants(changed, old))
    if command == "solve":
        assert changed & set(old) == {target}
    # A diff or a SEARCH block that quotes the decorator does ask to remove it.
    if write_reply in (projects.write_definitions, projects.write_whole_file):
        assert len(new[target].decorator_list) == len(old[target].decorator_list)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 8])
def test_code_that_exists_is_verified_only_if_its_evidence_holds(seed):
    random = Random(f"check {seed}")
    twist = (projects.keep_right, projects.be_right_in_part, projects.be_wrong)[seed % 3]
    project = draw_project(random)
    by_tests = random.random() < 0.5
    examples = write_evidence(project, random, tests_target=by_tests)
    project.write(twist(project.home, project.target))
    tree = read_tree()

    report = specloom.check(
        f"{project.home.path}::{project.target.qualified_name}", [] if by_tests else examples
    )

    assert read_tree() == tree
    if report.status == "verified":
        assert_evidence_passes_and_runs(project, examples, {name_of(project.home, project.target)})
    else:
        assert twist is not projects.keep_right, said(report)
