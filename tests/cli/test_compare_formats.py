import csv
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from fakes import RIGHT, WRONG, Scripted, inc_problem, write_rows
from markdown_it import MarkdownIt

import specloom

ODD_NAME = "[a]*b* _c_ 5% & #1 $x$ {y} ~^ <i> | `z` \\input{f} --\x1b"


@pytest.fixture
def runs():
    """Four runs on one suite, of which the baseline has odd characters in every name."""
    suite = write_rows("# 100%_a.jsonl", [inc_problem("T_0&")])
    folders = ["1. a_b", "b", "c", "d"]
    specloom.bench(suite, model=Scripted(RIGHT, name=ODD_NAME), run_dir=folders[0])
    for folder in folders[1:]:
        specloom.bench(suite, model=Scripted(WRONG, name=folder), run_dir=folder)
    return folders


def test_the_suite_is_named_once_or_beside_each_run(cli, runs):
    text = cli("compare", *runs).out
    assert "\nSuite: # 100%_a.jsonl\n" in text
    assert [cli("compare", *runs, "--format", name).out for name in ("text", "table")] == [text, text]
    specloom.bench(write_rows("other.jsonl", [inc_problem("T_0&")]), model=Scripted(RIGHT), run_dir="other")
    assert re.search(r"(?m)^other +other\.jsonl +direct", cli("compare", "b", "other").out)
    (row,) = csv.DictReader(cli("compare", "b", "other", "--format", "csv").out.splitlines())
    assert (row["a_suite"], row["b_suite"]) == ("# 100%_a.jsonl", "other.jsonl")


@pytest.mark.parametrize("count", [2, 4])
def test_markdown_shows_names_as_they_are(cli, runs, count):
    tokens = MarkdownIt().enable("table").parse(cli("compare", *runs[:count], "--format", "markdown").out)
    assert {token.tag for token in tokens} <= {
        "",
        "p",
        "ul",
        "li",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    pieces = [piece for token in tokens for piece in token.children or ()]
    assert {piece.type for piece in pieces} == {"text"}
    assert {ODD_NAME.replace("\x1b", r"\x1b"), "# 100%_a.jsonl", "1. a_b"} <= {
        piece.content for piece in pieces
    }


def test_latex_escapes_names(cli, runs):
    latex = cli("compare", *runs, "--format", "latex").out
    assert (
        r"{[}a{]}{*}b{*} \_c\_ 5\% \& \#1 \$x\$ \{y\} \textasciitilde{}\textasciicircum{} \textless{}i\textgreater{}"
        r" \textbar{} \textasciigrave{}z\textasciigrave{} \textbackslash{}input\{f\} -{}-\textbackslash{}x1b"
        r" & 100.0\% (baseline) \\"
    ) in latex.splitlines()
    assert r"\caption{Scores. Suite: \# 100\%\_a.jsonl.}" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(cli, runs):
    tables = cli("compare", *runs, "--format", "latex").out
    packages = tables.splitlines()[0].removeprefix("% Needs ")
    Path("paper.tex").write_text(
        rf"\documentclass{{article}}{packages}\begin{{document}}{tables}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout
