"""Each function's job in the model's words, with its signature, and without its code."""

import ast
import re

from specloom.core.exchange import Message
from specloom.forging.material import DroppedError, Material
from specloom.forging.repository import signature_of
from specloom.forging.soundness import Sound
from specloom.forging.split import Piece
from specloom.prompts import render
from specloom.python.syntax import Function, module_of
from specloom.replies.outlines import without_quotes
from specloom.runtime.context import Context
from specloom.strategies.shared.asking import ask_in_words
from specloom.suites.formats.codeflow import FORGED_FORMAT
from specloom.suites.records import Record

STATEMENT_TOKENS = 160
FEWEST_WORDS = 6


def described(sound: Sound, context: Context) -> Record:
    material = sound.material
    jobs = [_job(piece, material, context) for piece in sound.pieces]
    statements = [_statement(piece, job, material) for piece, job in zip(sound.pieces, jobs, strict=True)]
    summary = (
        f"We are writing `{material.entry}` and its helpers. {_first_sentence(jobs[-1])}"
        if len(jobs) > 1
        else ""
    )
    provenance = {
        "format": FORGED_FORMAT,
        "statements": f"model-written, by {context.model.name}",
        "reference": material.verification,
    }
    return {**sound.record(statements, material.description or summary), "forged": provenance}


def _signatures(piece: Piece, material: Material) -> list[str]:
    nodes = {node.name: node for node in module_of(piece.code).body if isinstance(node, Function)}
    return [material.signatures.get(name) or signature_of(nodes[name]) for name in piece.functions]


def _job(piece: Piece, material: Material, context: Context) -> str:
    reads_stdin = material.reads_stdin and piece.name == material.entry
    message = Message(
        "user",
        render(
            "describe", code=piece.code, signature=_signatures(piece, material)[0], reads_stdin=reads_stdin
        ),
    )
    for fresh in (False, True):
        reply = ask_in_words(
            context, "describe", (message,), STATEMENT_TOKENS, f"`{piece.name}` takes", fresh
        )
        if len((job := without_quotes(reply, _code_lines(piece.code))).split()) >= FEWEST_WORDS:
            return job
    raise DroppedError("the model gave no usable statement", piece.name)


def _code_lines(code: str) -> str:
    """A statement may repeat the signature and the docstring."""
    tree = module_of(code)
    simple = (ast.Return, ast.Assign, ast.AugAssign)
    parts = [
        node
        for function in tree.body
        if isinstance(function, Function)
        for node in ast.walk(function)
        if isinstance(node, simple)
    ]
    return "\n".join(
        ast.unparse(part)
        for node in parts
        for part in (node, node.value)
        if part and not isinstance(part, ast.Name | ast.Constant)
    )


def _statement(piece: Piece, job: str, material: Material) -> str:
    own, *partners = _signatures(piece, material)
    lines = [f"{job}\nSignature: `def {own}`"]
    if partners:
        lines.append(f"It is mutually recursive with these, which you write too: {', '.join(partners)}.")
    if material.reads_stdin and piece.name == material.entry:
        lines.append("It reads the problem's input from stdin, and prints the answer.")
    if piece.constants:
        lines.append(f"Data that it needs, and that you define too:\n{piece.constants}")
    return "\n".join(lines)


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=[.!?])\s", text)[0]
