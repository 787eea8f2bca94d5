"""Evaluate calls in the project of the current folder, and say which of its definitions each one ran.

This shares nothing with specloom, so that it can judge specloom's verdicts. It is run as a script. It reads a
JSON list of [module, expression] from stdin, and prints a JSON list of {"result", "ran"} as its last line.
A definition is named "module:qualified name", and a nested function counts as the one that holds it.
"""

import importlib
import json
import sys
from pathlib import Path

# The expression that stands for a run of the project's tests.
RUN_TESTS = "pytest"


def observe(module, expression):
    if expression == RUN_TESTS:
        namespace = {"pytest": importlib.import_module("pytest")}
        expression = "int(pytest.main(['-q', '-p', 'no:cacheprovider']))"
    else:
        namespace = dict(vars(importlib.import_module(module)))
    root, ran = str(Path.cwd()), set()

    def note_call(frame, event, argument):
        if frame.f_code.co_filename.startswith(root):
            name = frame.f_code.co_qualname.partition(".<locals>")[0]
            ran.add(f"{frame.f_globals['__name__']}:{name}")

    sys.settrace(note_call)
    try:
        result = eval(expression, namespace)
    except Exception as error:
        result = f"raises {type(error).__name__}"
    finally:
        sys.settrace(None)
    return {"result": result, "ran": sorted(ran)}


if __name__ == "__main__":
    sys.path[:1] = [str(Path.cwd()), str(Path.cwd() / "src")]
    observations = [observe(module, expression) for module, expression in json.load(sys.stdin)]
    print(f"\n{json.dumps(observations, default=repr)}")
