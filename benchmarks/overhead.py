"""How the time of one `solve --into` grows with the project, the class and the requirement.

python benchmarks/overhead.py
"""

import os
import tempfile
import time
from pathlib import Path

import specloom

METHOD = '    def m{}(self):\n        return """\n        select a from b\n        """\n\n'


class Right:
    info = specloom.ModelInfo("right")

    def complete(self, request):
        return specloom.Reply("```python\ndef one(self):\n    return len([self])\n```")


def seconds(files=0, methods=1, sentences=0):
    with tempfile.TemporaryDirectory() as name:
        os.environ["SPECLOOM_HOME"] = f"{name}/home"
        for number in range(files):
            (folder := Path(name, "work", "parts", f"p{number // 100}")).mkdir(parents=True, exist_ok=True)
            (folder / f"m{number}.py").write_text(f"import os\n\n\ndef f{number}(x):\n    return x\n")
        (root := Path(name, "work")).mkdir(exist_ok=True)
        (root / "pyproject.toml").touch()
        (root / "big.py").write_text("class Big:\n" + "".join(map(METHOD.format, range(methods))))
        requirement = "Big.one(self): the number one. " + "It says so, as f(x) does. " * sentences
        started = time.monotonic()
        solution = specloom.solve(requirement, ["Big().one() == 1"], into=root / "big.py", model=Right())
        assert solution.status == "verified", solution.reason
        return time.monotonic() - started


seconds()
for size, counts in {
    "files": (0, 2_000, 19_900),
    "methods": (200, 2_000, 8_000),
    "sentences": (70, 700, 7_000),
}.items():
    print(", ".join(f"{count:,} {size}: {seconds(**{size: count}):.1f} s" for count in counts), flush=True)
