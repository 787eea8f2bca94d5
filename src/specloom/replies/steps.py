"""CodeGen's base-model protocol: a turn is a comment, and the model continues the program."""

import re
from itertools import islice

# The fence is our addition: a model tuned for chat ends its code with one and goes on in prose.
STEP_STOPS = ("\n#", '\n"""', "\n'''", "\n\n\n", "\n```")
STEP_END = re.compile(r"^#|^\"\"\"|^'''|^```|\n\n\n", re.MULTILINE)


def names_asked_for(turn: str) -> list[str]:
    quoted = r"""(?:named|called|variable|function)\s+["'`]([A-Za-z_]\w*)["'`]"""
    return ["".join(found) for found in re.findall(rf"{quoted}|(?:named|called) ([A-Za-z]\w*_\w+)", turn)]


def asks_for_output(turn: str) -> bool:
    """Not where it only describes a function that prints."""
    return bool(re.search(r"(?i)\b(?:print|display|show)\b(?!s)", turn)) and not re.match(
        r"(?i)\W*(?:define|write|create|implement) an? (?:\w+ )?(?:function|class|method)\b[^.]*\.?\s*$", turn
    )


def as_comment(text: str) -> str:
    return "".join(f"# {line}".rstrip() + "\n" for line in text.splitlines())


def step_prompt(program: str, turn: str) -> str:
    return f"{program.rstrip()}\n\n{as_comment(turn)}".lstrip("\n")


def cut_step(completion: str) -> str:
    for keyword in ("print", "def"):
        for second in islice(re.finditer(f"^{keyword}", completion, re.MULTILINE), 1, 2):
            completion = completion[: second.start()]
    end = STEP_END.search(completion)
    return completion[: end.start()] if end else completion
