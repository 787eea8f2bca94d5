"""Which problems are the test problems of a public benchmark, and so not to be trained on."""

from pathlib import Path

from specloom.suites.catalogue import MBPP_TEST_IDS, SOURCES

# The ids of these show their origin, whatever their file is called.
ID_PREFIXES = ("humaneval", "mbpp", "mtpb", "bigcodebench")
# These score only MBPP's test ids.
SPLIT = ("mbpp", "mbpp-sanitized")
# These two are known by their format alone.
LIVECODEBENCH, SWE_BENCH = "livecodebench", "swe-bench"


def benchmark_of(suite: str, problem: str) -> str:
    """Empty for any other problem. `suite` is a name, or the name of a file."""
    prefix, _, number = problem.lower().partition("#")[0].rpartition("/")
    named = (name for name, source in SOURCES.items() if suite in (name, Path(source.file).name))
    if suite in (LIVECODEBENCH, SWE_BENCH):
        return suite
    name = next(named, prefix if prefix in ID_PREFIXES else "")
    is_spare = prefix == "mbpp" and number.isdecimal() and int(number) not in MBPP_TEST_IDS
    return "" if is_spare and name in SPLIT else name
