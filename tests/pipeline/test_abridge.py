from specloom.pipeline.abridge import abridged
from specloom.python.syntax import names_in


def test_an_abridged_program_still_names_everything():
    program = "import math\n" + "".join(
        f"def f{n}(x):\n    return math.sqrt(x) + {n} * 1234567\nv{n} = f{n}(123456789)\n" for n in range(30)
    )
    short = abridged(program, 1200)
    assert (len(short) <= 1200, names_in(short)[0], "29 * 1234567" in short) == (
        True,
        names_in(program)[0],
        True,
    )
