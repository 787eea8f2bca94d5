"""`specloom check --like` on each program of QuixBugs, from one example that it passes.

python benchmarks/check.py QUIXBUGS

Each faulty program is compared with its corrected one, and so is a copy of that, which must not be accused.
The example is the first test case that the faulty program passes. For graphs it is one of our own. Where it
passes none, `check` may stop at the failing example. Those are counted apart, as `failed_on_example`.
"""

import ast
import json
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import chdir
from pathlib import Path
from statistics import median

import specloom
from specloom.core.checks import Job, Statements
from specloom.sandbox.pool import SandboxPool
from specloom.sandbox.worker import Setup

NODES = "from node import Node\nc = Node('C')\n"
CHAIN = NODES + "b = Node('B', successors=[c])\na = Node('A', successors=[b])\n"
LINKED = NODES + "b = Node('B', c)\na = Node('A', b)\n"
EDGES = "{('A', 'B'): 2, ('B', 'C'): 1, ('A', 'C'): 5}"
OWN_EXAMPLES = {
    "breadth_first_search": [CHAIN + "breadth_first_search(a, c) == True"],
    "depth_first_search": [CHAIN + "depth_first_search(a, c) == True"],
    "detect_cycle": [LINKED + "detect_cycle(a) == False"],
    "minimum_spanning_tree": ["minimum_spanning_tree({(1, 2): 3, (3, 4): 5}) == {(1, 2), (3, 4)}"],
    "reverse_linked_list": [LINKED + "reverse_linked_list(a) is c", "reverse_linked_list(None) is None"],
    "shortest_path_length": [
        CHAIN + f"shortest_path_length({{(a, b): 2, (b, c): 1}}, a, {goal}) == {length}"
        for goal, length in (("c", 3), ("a", 0))
    ],
    "shortest_path_lengths": ["shortest_path_lengths(3, {(0, 1): 2, (1, 2): 4})[0, 1] == 2"],
    "shortest_paths": [f"shortest_paths('A', {EDGES})['A'] == 0"],
    "topological_ordering": [
        NODES
        + "b = Node('B', outgoing_nodes=[c])\nc.incoming_nodes = [b]\ntopological_ordering([b, c])[0] is b"
    ],
}


def examples_for(name, source):
    if name in OWN_EXAMPLES:
        return OWN_EXAMPLES[name]
    tree = ast.parse((source / f"correct_python_programs/{name}.py").read_text())
    call = "list({})" if any(isinstance(each, ast.Yield) for each in ast.walk(tree)) else "{}"
    cases = map(json.loads, (source / f"json_testcases/{name}.json").read_text().splitlines())
    return [call.format(f"{name}({repr(given)[1:-1]})") + f" == {result!r}" for given, result in cases]


def passes(example, code, node, sandbox):
    *setup, claim = example.removeprefix("from node import Node\n").split("\n")
    check = Statements("\n".join([*setup, f"assert {claim}"]))
    return sandbox.run(Job(f"{node}\n{code}", (check,), seconds=0.5))[0].passed


def reports_on(name, source, sandbox):
    """For the faulty program and for the corrected one. With no case that passes, the first is used."""
    faulty, correct = (
        source / folder / f"{name}.py" for folder in ("python_programs", "correct_python_programs")
    )
    node = path.read_text() if (path := faulty.with_name("node.py")).exists() else ""
    examples = examples_for(name, source)
    example = next((each for each in examples if passes(each, faulty.read_text(), node, sandbox)), None)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for copy, original in {"faulty": faulty, "corrected": correct, "reference": correct}.items():
            shutil.copyfile(original, f"{copy}.py")
        Path("node.py").write_text(node)
        Path("pytest.ini").touch()
        given, like = [example or examples[0]], f"reference.py::{name}"
        return example, *(
            specloom.check(f"{each}.py::{name}", given, like=like) for each in ("faulty", "corrected")
        )


source, counts, times = Path(sys.argv[1]).resolve(), Counter(), []
with SandboxPool(Setup(sys.executable)) as sandbox:
    for path in sorted(source.glob("python_testcases/test_*.py")):
        example, faulty, corrected = reports_on(name := path.stem.removeprefix("test_"), source, sandbox)
        comparison = next((row for row in faulty.examples if row.origin == "reference"), None)
        is_found = comparison and not comparison.passed and faulty.counterexample
        counts.update(
            programs=1,
            found=bool(is_found),
            failed_on_example=not comparison and faulty.status == "failed",
            passing=bool(example),
            found_from_passing=bool(is_found and example),
        )
        counts.update([f"corrected and {corrected.status}"])
        times.append(corrected.seconds)
        detail = comparison.detail if comparison else faulty.reason
        title = name if example else f"{name} (no case passes)"
        print(f"{title}: {detail[:200]}; corrected: {corrected.status}", flush=True)
print(dict(counts), f"median {median(times):.1f} s on a corrected program")
